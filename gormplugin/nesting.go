package gormplugin

import (
	"context"
	"maps"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
)

// write is a GORM write that is running in a transaction. Its hooks and associations nest further ones.
// Those that other goroutines run in the same transaction are not nested, and are independent of it.
type write struct {
	db     *gorm.DB
	ledger *ledger
	// entities is nil for a write that cannot have any.
	entities  *entitySet
	parent    *write // nil for the outermost
	outermost *write
	startedAt uint64 // the journal's clock
	ended     atomic.Bool

	// The statement's config and context before the write marked them, and the marked context.
	config      *gorm.Config
	ctx, marked context.Context
}

// A nested write finds its parent through what it inherits. A hook's handle has the write's config, whatever context
// it is given. A repository that takes the transaction from the context has that context, whatever handle it uses.
const writeMark = "gormbox:write"

type writeKey struct{}

// Name and Initialize let a write stand among a config's plugins.
func (*write) Name() string              { return writeMark }
func (*write) Initialize(*gorm.DB) error { return nil }

// runningWrite returns the innermost write of the transaction that db belongs to, or nil.
func (t transaction) runningWrite(db *gorm.DB) (innermost *write) {
	byConfig, _ := db.Plugins[writeMark].(*write)
	byContext, _ := db.Statement.Context.Value(writeKey{}).(*write)
	for _, w := range []*write{byConfig, byContext} {
		if w != nil && w.ledger == t.ledger && !w.ended.Load() && (innermost == nil || w.parent == innermost) {
			innermost = w
		}
	}
	return innermost
}

// enter begins the write of a statement, and marks that for the writes inside it.
func (t transaction) enter(db *gorm.DB, entities *entitySet) *write {
	w := &write{db: db, ledger: t.ledger, entities: entities, parent: t.runningWrite(db), startedAt: journal.Now()}
	w.outermost = w
	if w.parent != nil {
		w.outermost = w.parent.outermost
	}
	w.config, w.ctx = db.Config, db.Statement.Context
	config := *db.Config
	config.Plugins = maps.Clone(config.Plugins)
	config.Plugins[writeMark] = w
	w.marked = context.WithValue(w.ctx, writeKey{}, w)
	db.Config, db.Statement.Context = &config, w.marked
	return w
}

// end takes the marks off. It leaves a context that another plugin has put in place meanwhile.
func (w *write) end() {
	w.ended.Store(true)
	w.db.Config = w.config
	if w.db.Statement.Context == w.marked {
		w.db.Statement.Context = w.ctx
	}
}

// entitySets returns the entities of the write, which may be nil, and of those around it.
func (w *write) entitySets() (sets []*entitySet) {
	for ; w != nil; w = w.parent {
		if w.entities != nil {
			sets = append(sets, w.entities)
		}
	}
	return sets
}
