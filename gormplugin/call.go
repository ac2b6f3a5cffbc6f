package gormplugin

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// call is one run of GORM's create, update or delete callbacks on a model that can have events.
type call struct {
	writer
	db *gorm.DB
	// rows are the entities that the statement is about, and entities those whose events it can carry.
	rows, entities []*entity
	recorders      map[*outbox.Recorder]bool // of entities, once a nested call asks
	tx             transaction
	ownTxOn        gorm.ConnPool // the pool to go back to, if the plugin began the transaction
	// Entries above mark were recorded during this call, and those above outerMark during one around it.
	mark, outerMark uint64
	write           signature
	// verify, if not nil, settles the outcomes once the statement has run.
	verify func() error
	// unverifiable is the error for events that appear only after the statement.
	unverifiable error
	executed     bool
	existingRows int // of a create's rows, where a probe has asked
}

// newCall returns nil for a statement that cannot have events.
func newCall(db *gorm.DB, w writer) *call {
	stmt := db.Statement
	if stmt.Schema == nil || db.Error != nil {
		return nil
	}
	dest := indirect(reflect.ValueOf(stmt.Dest))
	_, handedOver := stmt.Clauses[handedOverClause]
	if recorderPath(stmt.Schema.ModelType) == nil && !handedOver && (w.op != deleting || len(stmt.Selects) == 0) &&
		(dest.Kind() != reflect.Struct || recorderPath(dest.Type()) == nil) {
		return nil
	}
	mark := journal.Now()
	return &call{writer: w, db: db, mark: mark, outerMark: mark}
}

func (c *call) ctx() context.Context { return c.db.Statement.Context }

func (c *call) start(t transaction) error {
	err := c.collect()
	if t.ledger != nil {
		c.join(t)
	}
	if err != nil || c.db.DryRun {
		return err
	}
	if before, after := c.hooks(); before || after || c.hasEvents() {
		c.signature() // Before GORM and the hooks change the values.
		if err := c.ensureTransaction(); err != nil {
			return err
		}
	}
	return c.lockCascade()
}

func (c *call) join(t transaction) {
	c.tx, c.outerMark = t, t.enter(c)
	outer := t.enclosing(c)
	if len(outer) == 0 {
		return
	}
	// An entity that an enclosing call is writing is that call's business.
	c.entities = slices.DeleteFunc(c.entities, func(e *entity) bool {
		return !c.savesAssociation() && slices.ContainsFunc(outer, func(o *call) bool { return o.holds(e) })
	})
	for _, e := range c.entities {
		e.revisited = slices.ContainsFunc(outer, func(o *call) bool { return o.holds(e) })
	}
}

func (c *call) holds(e *entity) bool {
	if c.recorders == nil {
		c.recorders = map[*outbox.Recorder]bool{}
		for _, own := range c.entities {
			c.recorders[own.recorder] = true
		}
	}
	return c.recorders[e.recorder]
}

// hooks reports whether the entities have hooks that run before and after the statement.
func (c *call) hooks() (before, after bool) {
	s := c.db.Statement.Schema
	switch {
	case c.db.Statement.SkipHooks || recorderPath(s.ModelType) == nil:
		return false, false
	case c.op == creating:
		return s.BeforeSave || s.BeforeCreate, s.AfterSave || s.AfterCreate
	case c.op == updating:
		return s.BeforeSave || s.BeforeUpdate, s.AfterSave || s.AfterUpdate
	}
	return s.BeforeDelete, s.AfterDelete
}

// entries returns an entity's events that this transaction does not hold yet.
func (c *call) entries(e *entity) []*entry {
	return journal.Unstored(e.recorder, func(recorded *entry) bool {
		return recorded.State == journal.Staged && attemptOf(recorded).ledger == c.tx.ledger
	})
}

func (c *call) hasEvents() bool {
	return slices.ContainsFunc(c.entities, func(e *entity) bool { return !e.revisited && len(c.entries(e)) > 0 })
}

func (c *call) signature() signature {
	if c.write == "" {
		c.write = signatureOf(c.db.Statement, c.op)
	}
	return c.write
}

func (c *call) ensureTransaction() error {
	if c.tx.ledger != nil {
		return nil
	}
	stmt := c.db.Statement
	pool := stmt.ConnPool
	stmt.ConnPool = watchPool(pool, c.stores)
	tx := c.db.Begin()
	if stmt.ConnPool = pool; tx.Error != nil {
		return fmt.Errorf("%w, and none could be begun: %w", ErrNoTransaction, tx.Error)
	}
	stmt.ConnPool, c.ownTxOn = tx.Statement.ConnPool, pool
	t, _ := transactionOf(stmt.ConnPool, c.stores)
	c.tx = t
	t.enter(c)
	return nil
}

func (c *call) beforeWrite() error {
	hasEvents := c.hasEvents()
	if _, afterHooks := c.hooks(); !hasEvents && !afterHooks {
		c.unverifiable = fmt.Errorf("%w: a callback recorded an event on a %s after its write; record it before, or in a hook",
			ErrAmbiguous, c.db.Statement.Schema.Name)
		return nil
	}
	if err := c.ensureTransaction(); err != nil {
		return err
	}
	if err := c.planVerification(); err != nil || hasEvents && c.unverifiable != nil {
		return cmp.Or(err, c.unverifiable)
	}
	for _, e := range c.entities {
		if e.outcome == passedOver || e.revisited {
			continue
		}
		entries := c.entries(e)
		if err := c.checkRetry(e, entries); err != nil {
			for _, e := range c.entities {
				e.outcome = passedOver // A refused write changes nothing.
			}
			return err
		}
	}
	for _, e := range c.entities {
		c.setActive(e, true)
	}
	return nil
}

func (c *call) setActive(e *entity, active bool) {
	if !e.revisited {
		for _, recorded := range c.entries(e) {
			a := attemptOf(recorded)
			a.active = active
			recorded.Attempt = a
		}
	}
}

func (c *call) afterWrite() error {
	if c.executed = true; c.verify == nil {
		return nil
	}
	return c.verify()
}

// finish stages the events of the entities that were written, and ends the plugin's own transaction.
func (c *call) finish() {
	db := c.db
	if db.Error == nil && !db.DryRun {
		_ = db.AddError(c.verifyCascade())
	}
	lost := false // rows were written, and their events will not be
	for _, e := range c.entities {
		c.setActive(e, false)
		if db.Error == nil && !db.DryRun {
			_ = db.AddError(c.stage(e))
		}
	}
	for _, e := range c.entities {
		lost = c.leaveBehind(e) && db.Error != nil && (c.executed || e.inCascade) || lost
	}
	if c.tx.ledger == nil {
		return
	}
	if lost {
		c.tx.doom(db.Error)
	}
	_ = db.AddError(c.tx.leave(c.ctx(), c, db.Error))
	if c.ownTxOn != nil {
		if db.Error == nil {
			db.Commit()
		} else {
			db.Rollback()
		}
		db.Statement.ConnPool = c.ownTxOn
	}
}

func (c *call) stage(e *entity) error {
	entries := c.entries(e)
	switch {
	case len(entries) == 0 || e.revisited:
		return nil
	case c.unverifiable != nil:
		return c.unverifiable
	case e.outcome != written:
		return nil
	}
	if err := c.checkRetry(e, entries); err != nil {
		return err
	}
	table := c.tableOf(e)
	for _, recorded := range c.dropSuperseded(entries) {
		message, err := e.message(c.ctx(), recorded, table)
		if err != nil {
			return err
		}
		c.tx.stage(recorded, message, c.attemptAt(recorded))
	}
	return nil
}

func (c *call) attemptAt(recorded *entry) attempt {
	return attempt{write: c.signature(), byHook: attemptOf(recorded).byHook || recorded.Order > c.outerMark}
}

// leaveBehind notes the attempt on the entries that were not staged, and reports whether there are any.
func (c *call) leaveBehind(e *entity) bool {
	entries := c.entries(e)
	attempted := !c.db.DryRun && !e.revisited && (e.outcome != passedOver || e.inCascade && c.db.Error != nil)
	if attempted {
		entries = c.dropSuperseded(entries)
	}
	for _, recorded := range entries {
		switch {
		case !attempted && recorded.Order > c.mark:
			recorded.Finish(journal.Dropped) // A hook recorded it, for a write that did not happen.
		case attempted && attemptOf(recorded).write == "":
			recorded.Attempt = c.attemptAt(recorded)
		}
	}
	return attempted && len(entries) > 0
}

var unquote = strings.NewReplacer(`"`, "", "`", "")

// tableOf returns the default aggregate type: the table's name, and never its alias.
func (c *call) tableOf(e *entity) string {
	if expr := c.db.Statement.TableExpr; expr != nil && !e.inCascade && len(expr.Vars) == 0 {
		if words := strings.Fields(unquote.Replace(expr.SQL)); len(words) > 0 {
			return words[0]
		}
	}
	if e.inCascade || c.db.Statement.TableExpr != nil {
		return e.schema.Table
	}
	return c.db.Statement.Table
}
