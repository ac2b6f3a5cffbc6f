package gormplugin

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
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
	ledger ledger
}

func watchTx(ctx context.Context, tx gorm.ConnPool, store *dialects.Store) *watchedTx {
	return &watchedTx{ConnPool: tx, ledger: ledger{store: store, ctx: ctx}}
}

func (t *watchedTx) GetDBConn() (*sql.DB, error) {
	if t == nil {
		return nil, gorm.ErrInvalidDB
	}
	return sqlDB(t.ConnPool)
}

func (t *watchedTx) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	return t.ConnPool.(gorm.Tx).StmtContext(ctx, stmt)
}

func (t *watchedTx) Commit() error {
	if err := (transaction{&t.ledger, t.ConnPool}).flush(t.ledger.ctx); err != nil {
		_ = t.Rollback() // The cause matters more.
		return fmt.Errorf("%w: %w", ErrCommitRefused, err)
	}
	err := t.ConnPool.(gorm.TxCommitter).Commit()
	t.ledger.end(err == nil)
	return err
}

func (t *watchedTx) Rollback() error {
	t.ledger.end(false)
	return t.ConnPool.(gorm.TxCommitter).Rollback()
}

func unprepared(pool gorm.ConnPool) gorm.ConnPool {
	for {
		prepared, ok := pool.(*gorm.PreparedStmtTX)
		if !ok {
			return pool
		}
		pool = prepared.Tx
	}
}

// transactionOf returns the transaction that a statement runs in, if any.
func transactionOf(pool gorm.ConnPool, stores storeFinder) (transaction, bool) {
	switch tx := unprepared(pool).(type) {
	case *watchedTx:
		if tx != nil {
			return transaction{&tx.ledger, unprepared(tx.ConnPool)}, true
		}
	case *sql.Tx:
		if tx != nil {
			return transaction{foreignLedger(tx, stores(tx)), tx}, true
		}
	case gorm.TxCommitter:
		return transaction{&ledger{store: stores(pool), foreign: true}, pool}, true
	}
	return transaction{}, false
}

// foreignLedgers has a ledger for each of the callers' own transactions, for as long as that is in use.
var foreignLedgers sync.Map

func foreignLedger(tx *sql.Tx, store *dialects.Store) *ledger {
	key := weak.Make(tx)
	l, found := foreignLedgers.LoadOrStore(key, &ledger{store: store, foreign: true})
	if !found {
		runtime.AddCleanup(tx, func(key weak.Pointer[sql.Tx]) { foreignLedgers.Delete(key) }, key)
	}
	return l.(*ledger)
}
