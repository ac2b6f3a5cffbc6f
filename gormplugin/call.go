package gormplugin

import (
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// call is one run of GORM's create, update or delete callbacks on a model that can have events.
// It takes its parts through four steps:
//
//	start        find the entities, and join or begin a transaction
//	beforeWrite  plan how to learn which entities the SQL writes, and refuse stale events
//	afterWrite   learn which entities it wrote
//	finish       stage their events in the transaction's ledger
//
// The application's hooks and the calls for associations run after start, and again before finish.
type call struct {
	statement
	stores storeFinder
	// startedAt is the journal's clock at the start. Entries of a higher order were recorded during the call.
	startedAt uint64

	entities entitySet
	cascade  cascade
	verifier verifier
	retry    retryRules
	staged   []stagedEvent

	tx    transaction // zero outside a transaction
	write *write      // nil outside a transaction
	// poolBeforeTx is the pool to go back to, if the plugin began the transaction itself.
	poolBeforeTx gorm.ConnPool
}

func newCall(s statement, stores storeFinder) *call {
	now := journal.Now()
	c := &call{statement: s, stores: stores, startedAt: now, retry: retryRules{statement: s, hooksSince: now}}
	c.verifier = verifier{statement: s, entities: &c.entities}
	return c
}

// start takes the transaction that the statement runs in, which may be zero.
func (c *call) start(tx transaction) (err error) {
	c.entities, err = findEntities(c.statement)
	for _, e := range c.entities.handed {
		e.handover.running = true
	}
	if tx.ledger != nil {
		c.tx, c.write = tx, tx.enter(c.db, &c.entities)
		c.retry.hooksSince = c.write.outermost.startedAt
		c.entities.deferTo(c.write.parent.entitySets(), c.statement)
	}
	if err != nil || c.db.DryRun {
		return err
	}
	hooksBefore, hooksAfter := c.hooks()
	if hooksBefore || hooksAfter || c.hasEvents() {
		c.retry.signature() // Take it before GORM and the hooks change the values.
		if err := c.ensureTransaction(); err != nil {
			return err
		}
		if err := c.adoptStored(); err != nil {
			return err
		}
	}
	c.cascade = newCascade(c.statement, c.entities.all)
	return c.cascade.lock()
}

func (c *call) beforeWrite() error {
	if err := c.checkNoCopyWasFirst(); err != nil {
		return err
	}
	hasEvents := c.hasEvents()
	_, hooksAfter := c.hooks()
	if !hasEvents && !hooksAfter {
		c.verifier.skip()
		return nil
	}
	if err := c.ensureTransaction(); err != nil {
		return err
	}
	if err := c.verifier.plan(c.tx.conn); err != nil {
		return err
	}
	if hasEvents && c.verifier.ambiguity != nil {
		if c.op == executing {
			c.entities.passOverAll() // The repair is another call, which must not find the events stale.
		}
		return c.verifier.ambiguity
	}
	for _, e := range c.entities.all {
		if e.outcome == passedOver {
			continue
		}
		if err := c.admit(e); err != nil {
			c.entities.passOverAll() // A refused write leaves all events as they are.
			return err
		}
	}
	for _, e := range c.entities.all {
		c.setPinned(e, true)
	}
	return nil
}

// checkNoCopyWasFirst dooms a transaction that turns out to hold an entity's events under the key of a copy.
func (c *call) checkNoCopyWasFirst() error {
	if c.tx.ledger == nil {
		return nil
	}
	for _, e := range c.entities.all {
		if err := e.checkNoCopyWasFirst(c.tx.ledger, c.tableOf(e)); err != nil {
			c.tx.doom(err)
			return err
		}
	}
	return nil
}

// admit checks that this write is one that may store the entity's events.
func (c *call) admit(e *entity) (err error) {
	events := c.eventsOf(e)
	switch {
	case len(events) == 0:
		return nil
	case e.handover != nil:
		err = c.findRow(e, events)
		if err == nil {
			err = e.handover.admits(c.statement, e, events)
		}
	case !c.entities.isHanded(e):
		err = e.checkIsNoCopy(c.ctx())
	}
	if err != nil {
		return err
	}
	rules := c.rulesFor(e)
	return rules.check(e.name(), events)
}

// rulesFor returns the retry rules for one entity's events.
func (c *call) rulesFor(e *entity) retryRules {
	c.retry.signature() // All entities share it.
	rules := c.retry
	if c.op != executing {
		rules.table = c.tableOf(e)
	}
	return rules
}

// findRow asks the database for the key of an entity from For, if its events need one and only conditions name the row.
func (c *call) findRow(e *entity, events []*entry) error {
	needsKey := func(event *entry) bool { return event.WithID != nil || e.namedKey(event) == outbox.Key{} }
	if c.op == creating || e.row == nil || e.id(c.ctx()) != noID || len(e.schema.PrimaryFields) == 0 || !slices.ContainsFunc(events, needsKey) {
		return nil
	}
	if inAssociationMode() {
		return nil // The rows are those of the association, not the entity's.
	}
	matches, err := lookup{c.statement}.firstMatches(e.row)
	if len(matches) == 1 {
		e.key = matches[0].ownKey(c.ctx())
	}
	return err
}

func (c *call) afterWrite() error {
	c.entities.executed = true
	return c.verifier.verify()
}

// finish runs even after an error or a panic.
func (c *call) finish() {
	db := c.db
	if c.proceeds() {
		_ = db.AddError(c.cascade.verify())
	}
	for _, e := range c.entities.all {
		c.setPinned(e, false)
		if c.proceeds() {
			_ = db.AddError(c.stage(e))
		}
	}
	_ = db.AddError(c.tx.accept(c.write, c.staged))
	for _, e := range c.entities.handed {
		e.handover.release(c.rowOf(e), c.entities.executed)
	}
	rowsLackEvents := false
	for _, e := range c.entities.all {
		hasUndone := c.undoUnstaged(e)
		// GORM deletes a cascade's children before it runs the statement itself.
		mayBeWritten := c.entities.executed || e.inCascade
		if hasUndone && mayBeWritten && db.Error != nil {
			rowsLackEvents = true
		}
	}
	if c.tx.ledger == nil {
		return
	}
	if rowsLackEvents {
		c.tx.doom(db.Error)
	}
	_ = db.AddError(c.tx.leave(c.write, db.Error))
	c.endOwnTransaction()
}

// eventsOf returns the entity's events that this call has to store.
func (c *call) eventsOf(e *entity) []*entry {
	if e.revisited {
		return nil
	}
	return journal.Unstored(e.recorder, c.tx.ledger)
}

func (c *call) hasEvents() bool {
	return slices.ContainsFunc(c.entities.all, func(e *entity) bool { return len(c.eventsOf(e)) > 0 })
}

func (c *call) setPinned(e *entity, pinned bool) {
	for _, event := range c.eventsOf(e) {
		event.SetPinned(pinned)
	}
}

// stage makes the entity's events part of the transaction, if its row was written.
func (c *call) stage(e *entity) error {
	events := c.eventsOf(e)
	switch {
	case len(events) == 0:
		return nil
	case c.verifier.ambiguity != nil:
		return c.verifier.ambiguity
	case e.outcome != written:
		return nil
	}
	// Hooks may have recorded more since beforeWrite checked.
	rules := c.rulesFor(e)
	if err := rules.check(e.name(), events); err != nil {
		return err
	}
	table := c.tableOf(e)
	for _, event := range rules.dropSuperseded(events) {
		message, err := e.message(c.ctx(), event, table)
		if err != nil {
			return err
		}
		attempt := rules.attemptAt(event)
		if e.handover == nil {
			attempt.Struct = e.value.Type()
		}
		event.Stage(c.tx.ledger, attempt)
		c.staged = append(c.staged, stagedEvent{entry: event, message: message})
	}
	return nil
}

// undoUnstaged marks the events that stay on the entity as undone, and reports whether there are any.
// If no write of the entity was attempted, it only drops those that hooks recorded.
func (c *call) undoUnstaged(e *entity) bool {
	events := journal.Unstored(e.recorder, c.tx.ledger)
	if len(events) == 0 {
		return false
	}
	if !c.db.DryRun && !e.revisited {
		for _, event := range events {
			event.LeftBehind(c.db.Error)
		}
	}
	cascadeFailed := e.inCascade && c.db.Error != nil
	attempted := !c.db.DryRun && !e.revisited && (e.outcome != passedOver || cascadeFailed)
	if !attempted {
		for _, event := range events {
			if event.Order > c.startedAt {
				event.Drop() // A hook recorded it, for a write that did not happen.
			}
		}
		return false
	}
	rules := c.rulesFor(e)
	events = rules.dropSuperseded(events)
	for _, event := range events {
		event.Miss(rules.attemptAt(event))
	}
	return len(events) > 0
}

// ensureTransaction begins a transaction where GORM has not, as under SkipDefaultTransaction.
func (c *call) ensureTransaction() error {
	if c.tx.ledger != nil {
		return nil
	}
	stmt := c.db.Statement
	pool := stmt.ConnPool
	stmt.ConnPool = watchPool(pool, c.stores)
	begun := c.db.Begin()
	if begun.Error != nil {
		stmt.ConnPool = pool
		return fmt.Errorf("%w, and none could be begun: %w", ErrNoTransaction, begun.Error)
	}
	// The write bypasses PrepareStmt's cache. Writes without events prepare the same SQL outside a transaction,
	// and GORM makes all others wait for that, which in turn may wait for the connection that this one holds.
	stmt.ConnPool, c.poolBeforeTx = gormpool.Unprepared(begun.Statement.ConnPool), pool
	c.tx, _ = transactionOf(stmt.ConnPool, c.stores)
	c.write = c.tx.enter(c.db, &c.entities)
	return nil
}

// endOwnTransaction ends the transaction that ensureTransaction began, if any.
func (c *call) endOwnTransaction() {
	if c.poolBeforeTx == nil {
		return
	}
	if c.db.Error == nil {
		c.db.Commit()
	} else {
		c.db.Rollback()
	}
	c.db.Statement.ConnPool = c.poolBeforeTx
}
