// Package gormplugin stores the events that entities record, in the transaction that writes the entity.
//
//	err := db.Use(gormplugin.New(gormplugin.Config{}))
//	store, err := gormplugin.Store(db)
//	err = store.Migrate(ctx)
//
// Where GORM hides whether an entity was written, the write fails with [ErrAmbiguous]. It never guesses.
package gormplugin

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/mysql"
	"github.com/gormbox/gormbox/dialects/postgres"
	"github.com/gormbox/gormbox/dialects/sqlite"
	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// Config says where events are stored and what they get on the way. The zero value is ready for use.
type Config = dialects.Config

var (
	// ErrNotRegistered reports a [gorm.DB] that does not use the plugin.
	ErrNotRegistered = journal.ErrNotRegistered
	// ErrNoTransaction reports events that would be stored apart from the write that they describe.
	ErrNoTransaction = errors.New("gormbox: events need a transaction")
	// ErrStaleEvents reports an entity that carries events of an earlier write, which this write may not repeat.
	ErrStaleEvents = errors.New("gormbox: the entity has stale events")
	// ErrAmbiguous reports a write of which GORM cannot tell which entities it stored.
	ErrAmbiguous = journal.ErrAmbiguous
	// ErrCommitRefused reports a transaction that was rolled back because it held rows without their events.
	ErrCommitRefused = errors.New("gormbox: the transaction was rolled back, as it holds a write without its events")
)

const pluginName = journal.PluginName

type plugin struct {
	config Config
	stores sync.Map // from a *sql.DB to its *dialects.Store
}

// New returns the plugin, for [gorm.DB.Use]. Register it before the handle is shared.
func New(config Config) gorm.Plugin { return &plugin{config: config} }

func (*plugin) Name() string { return pluginName }

// Initialize runs once for each database: dbresolver calls it again for its sources and replicas.
func (p *plugin) Initialize(db *gorm.DB) error {
	dialect, err := dialectOf(db)
	if err != nil {
		return err
	}
	if _, err := dialects.New(nil, dialect, p.config); err != nil {
		return err
	}
	if err := checkGuards(db.Dialector); err != nil {
		return err
	}
	stores := p.storesOf(db)
	storeaccess.Of(stores(db.ConnPool)).Locate(context.Background())
	db.ConnPool = watchPool(db.ConnPool, stores)
	db.Statement.ConnPool = watchPool(db.Statement.ConnPool, stores)
	return errors.Join(registerCallbacks(db, stores), registerOversight(db))
}

// storeFinder returns the store of the database that a pool, a connection or a transaction belongs to.
type storeFinder func(gorm.ConnPool) *dialects.Store

// storesOf needs a db whose dialect and config Initialize has accepted.
func (p *plugin) storesOf(db *gorm.DB) storeFinder {
	return func(on gorm.ConnPool) *dialects.Store {
		pool, err := sqlDB(on)
		if _, manyPools := db.Plugins[gormpool.ResolverName]; err != nil && !manyPools { // A single connection does not show its pool.
			pool, _ = sqlDB(db.ConnPool)
		}
		if store, ok := p.stores.Load(pool); ok {
			return store.(*dialects.Store)
		}
		dialect, _ := dialectOf(db)
		store, _ := dialects.New(pool, dialect, p.config)
		if pool == nil {
			return store
		}
		shared, _ := p.stores.LoadOrStore(pool, store)
		return shared.(*dialects.Store)
	}
}

func dialectOf(db *gorm.DB) (dialects.Dialect, error) {
	switch db.Name() {
	case "postgres":
		return postgres.Dialect(), nil
	case "mysql":
		return mysql.Dialect(), nil
	case "sqlite", "sqlite3":
		return sqlite.Dialect(), nil
	}
	return nil, fmt.Errorf("%w: gormbox does not support %q; use Postgres, MySQL 8, MariaDB or SQLite", outbox.ErrIncompatible, db.Name())
}

func storesOf(db *gorm.DB) (storeFinder, error) {
	if p, ok := db.Plugins[pluginName].(*plugin); ok {
		return p.storesOf(db), nil
	}
	return nil, ErrNotRegistered
}

// Store returns the outbox that writes through db go to. With dbresolver that is on the primary;
// for a model that has a database of its own, pass db.Model(&Order{}).
func Store(db *gorm.DB) (*dialects.Store, error) {
	stores, err := storesOf(db)
	if err != nil {
		return nil, err
	}
	pool, err := gormpool.OnPrimary(db).DB()
	if err != nil {
		return nil, fmt.Errorf("gormbox: %w", err)
	}
	return stores(pool), nil
}

// Stored is the source of events for outboxtest.Stored. It sees what db sees, also inside a transaction.
func Stored(db *gorm.DB) func(context.Context) ([]outbox.Message, error) {
	return func(ctx context.Context) ([]outbox.Message, error) {
		stores, err := storesOf(db)
		if err != nil {
			return nil, err
		}
		on := gormpool.OnPrimary(db).Statement.ConnPool
		return storeaccess.Of(stores(on)).Peek(ctx, on)
	}
}
