package gormplugin

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/gormpool"
)

// GORM has no commit hook, so the plugin sees commits by wrapping the pool and its transactions.

// watchedDB keeps the methods of [sql.DB], which GORM and dbresolver look for.
type watchedDB struct {
	*sql.DB
	store *dialects.Store
}

// watchedPool wraps any other pool.
type watchedPool struct {
	gorm.ConnPool
	store *dialects.Store
}

// watchPool wraps a pool, unless it is wrapped already or is a transaction.
func watchPool(pool gorm.ConnPool, stores storeFinder) gorm.ConnPool {
	switch pool := pool.(type) {
	case watchedDB, *watchedPool, gorm.TxCommitter:
		return pool
	case *gorm.PreparedStmtDB: // GORM asserts this type, so the wrapper goes inside.
		wrapped := *pool
		wrapped.ConnPool = watchPool(pool.ConnPool, stores)
		return &wrapped
	case *sql.DB:
		return watchedDB{pool, stores(pool)}
	default:
		return &watchedPool{pool, stores(pool)}
	}
}

func (p watchedDB) GetDBConn() (*sql.DB, error) { return p.DB, nil }

func (p watchedDB) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	return begin(ctx, p.DB, options, p.store)
}

func (p *watchedPool) GetDBConn() (*sql.DB, error) { return sqlDB(p.ConnPool) }

func (p *watchedPool) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	return begin(ctx, p.ConnPool, options, p.store)
}

func sqlDB(pool gorm.ConnPool) (*sql.DB, error) {
	return (&gorm.DB{Config: &gorm.Config{ConnPool: pool}}).DB()
}

func begin(ctx context.Context, pool gorm.ConnPool, options *sql.TxOptions, store *dialects.Store) (tx gorm.ConnPool, err error) {
	switch pool := pool.(type) {
	case gorm.TxBeginner:
		tx, err = pool.BeginTx(ctx, options)
	case gorm.ConnPoolBeginner:
		tx, err = pool.BeginTx(ctx, options)
	default:
		err = gorm.ErrInvalidTransaction
	}
	if err != nil {
		return (*watchedTx)(nil), err // As GORM's own nil, this makes a later Rollback do nothing.
	}
	return watchTx(ctx, tx, store), nil
}

// watchedTx is a transaction whose end the plugin sees. It is a [gorm.Tx].
type watchedTx struct {
	gorm.ConnPool
	state txState
}

func watchTx(ctx context.Context, tx gorm.ConnPool, store *dialects.Store) *watchedTx {
	return &watchedTx{ConnPool: tx, state: txState{store: store, ledger: ledger{watched: true, ctx: ctx}}}
}

func (t *watchedTx) GetDBConn() (*sql.DB, error) {
	if t == nil {
		return nil, gorm.ErrInvalidDB
	}
	return sqlDB(t.ConnPool)
}

func (t *watchedTx) transaction() transaction { return t.state.on(gormpool.Unprepared(t.ConnPool)) }

// Commit rolls back instead if the transaction holds a write without its events.
func (t *watchedTx) Commit() error {
	if err := t.refuseWhileLent(); err != nil {
		return err
	}
	tx := t.transaction()
	if err := tx.flush(tx.ctx, nil); err != nil {
		_ = t.Rollback() // The cause matters more.
		return fmt.Errorf("%w: %w", ErrCommitRefused, err)
	}
	if err := t.ConnPool.(gorm.TxCommitter).Commit(); err != nil {
		tx.rolledBack()
		return err
	}
	storedEvents := tx.committed()
	if storedEvents {
		tx.store.Wake()
	}
	return nil
}

func (t *watchedTx) Rollback() error {
	if err := t.refuseWhileLent(); err != nil {
		return err
	}
	t.state.ledger.rolledBack()
	return t.ConnPool.(gorm.TxCommitter).Rollback()
}
