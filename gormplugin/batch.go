package gormplugin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/storeaccess"
)

// A transaction's events wait for one INSERT before the commit. They wait only across the statements that GORM
// generates. Any other may read the outbox, write to it, give up a lock or end the transaction, so they go first.

// So much may wait, which bounds memory.
const maxWaitingEvents, maxWaitingBytes = 200, 1 << 20

// batching decides whether the events of one transaction may wait.
type batching struct {
	generated atomic.Int32 // the generated statements that are running
	// off says that the plugin may not see all that happens to the transaction from here on.
	off atomic.Bool
}

func (t transaction) mayWait() bool {
	events, bytes := t.uninserted()
	return !t.CallerOwned() && !t.batch.off.Load() && events < maxWaitingEvents && bytes < maxWaitingBytes
}

// flushWaiting is like flush, but leaves a transaction that cannot commit to its rollback.
func (t transaction) flushWaiting(ctx context.Context) error {
	if events, _ := t.uninserted(); events == 0 {
		return nil
	}
	return t.flush(ctx)
}

// stopBatching inserts the events that wait, and has all later ones inserted with their writes.
func (t transaction) stopBatching(ctx context.Context) error {
	t.batch.off.Store(true)
	return t.flushWaiting(ctx)
}

// statementFailed keeps the waiting events from committing alone, in case the server has rolled their rows back.
// It does the same for the rest of a consumer's transaction, which would have lost the record that its handler ran.
func (t transaction) statementFailed(failure error) {
	t.batch.off.Store(true)
	events, _ := t.uninserted()
	t.loan.failure.Store(&failure)
	if (events > 0 || t.loan.active.Load()) && storeaccess.Of(t.store).Reopen(t.ctx, t.conn) {
		t.doom(fmt.Errorf("the database ended the transaction: %w", failure))
	}
}

// registerBatching surrounds the callbacks that run SQL.
func registerBatching(db *gorm.DB) error {
	callbacks := db.Callback()
	return errors.Join(
		callbacks.Create().Replace("gorm:create", generating(callbacks.Create().Get("gorm:create"), transaction.isGenerated)),
		callbacks.Update().Replace("gorm:update", generating(callbacks.Update().Get("gorm:update"), transaction.isGenerated)),
		callbacks.Delete().Replace("gorm:delete", generating(callbacks.Delete().Get("gorm:delete"), transaction.isGenerated)),
		callbacks.Query().Replace("gorm:query", generating(callbacks.Query().Get("gorm:query"), transaction.isGenerated)),
		callbacks.Raw().Replace("gorm:raw", generating(callbacks.Raw().Get("gorm:raw"), transaction.admitSavepoint)),
	)
}

// generating lets events wait across the callback's statement if mayPass says so.
func generating(callback func(*gorm.DB), mayPass func(transaction, *gorm.Statement) bool) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		watched, _ := gormpool.Unprepared(stmt.ConnPool).(*watchedTx)
		if watched == nil || db.Error != nil {
			callback(db)
			return
		}
		tx := watched.transaction()
		if mayPass(tx, stmt) {
			tx.batch.generated.Add(1)
			defer tx.batch.generated.Add(-1)
		}
		callback(db)
		if db.Error != nil && !errors.Is(db.Error, gorm.ErrRecordNotFound) {
			tx.statementFailed(db.Error)
		}
	}
}

// admitSavepoint reports an Exec that the ledger follows, as it is about a savepoint.
// The waiting events go before a new savepoint, as a rollback to it may pass the ledger by.
// They do not go before a rollback or a release: on Postgres the transaction may be aborted then.
func (t transaction) admitSavepoint(stmt *gorm.Statement) bool {
	verb, name, isSavepoint := parseSavepoint(stmt.SQL.String())
	if !isSavepoint || !isSingle(stmt.SQL.String()) {
		return false
	}
	if verb != setSavepoint {
		return t.hasSavepoint(name)
	}
	if !stmt.DryRun {
		_ = stmt.AddError(t.flushWaiting(stmt.Context))
	}
	return true
}

func (t transaction) isGenerated(stmt *gorm.Statement) bool {
	if stmt.SQL.Len() > 0 {
		return false
	}
	store := storeaccess.Of(t.store)
	return !store.Names(stmt.Table) && (stmt.TableExpr == nil || !store.Names(stmt.TableExpr.SQL))
}

func (t *watchedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tx := t.transaction()
	if tx.batch.generated.Load() > 0 {
		return t.ConnPool.ExecContext(ctx, query, args...)
	}
	if !staysInTransaction(query) {
		tx.batch.off.Store(true)
	}
	if err := tx.flushWaiting(ctx); err != nil {
		return nil, err
	}
	result, err := t.ConnPool.ExecContext(ctx, query, args...)
	if err != nil {
		tx.statementFailed(err)
	}
	return result, err
}

// beforeUnseen comes before a statement whose failure the plugin does not see, unless GORM has generated it.
func (t *watchedTx) beforeUnseen(ctx context.Context) error {
	if t.state.batch.generated.Load() > 0 {
		return nil
	}
	return t.transaction().stopBatching(ctx)
}

func (t *watchedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := t.beforeUnseen(ctx); err != nil {
		return nil, err
	}
	rows, err := t.ConnPool.QueryContext(ctx, query, args...)
	if err != nil && t.state.batch.generated.Load() == 0 {
		t.transaction().statementFailed(err)
	}
	return rows, err
}

func (t *watchedTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := t.beforeUnseen(ctx); err != nil {
		return nil, err
	}
	return t.ConnPool.PrepareContext(ctx, query)
}

func (t *watchedTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	_ = t.beforeUnseen(ctx) // The commit reports it.
	row := t.ConnPool.QueryRowContext(ctx, query, args...)
	if row.Err() != nil && t.state.batch.generated.Load() == 0 {
		t.transaction().statementFailed(row.Err())
	}
	return row
}

func (t *watchedTx) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	_ = t.beforeUnseen(ctx) // The commit reports it.
	return t.ConnPool.(gorm.Tx).StmtContext(ctx, stmt)
}
