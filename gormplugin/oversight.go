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

// oversight follows the outcomes of a transaction's statements. After some failures, such as a deadlock on MySQL,
// the server has rolled the transaction back, and would commit each later statement by itself.
type oversight struct {
	// generated counts the running statements that GORM has built. Their callbacks report their outcomes.
	generated atomic.Int32
	// lapsed says that the transaction may have ended unseen.
	lapsed atomic.Bool
	// lent says that a consumer's handler has the transaction.
	lent atomic.Bool
	// failure is the error of the last statement that failed.
	failure atomic.Pointer[error]
}

// statementFailed dooms a transaction that the server has rolled back, if that took events along,
// or a consumer's record that its handler ran.
func (t transaction) statementFailed(failure error) {
	t.oversight.lapsed.Store(true)
	t.oversight.failure.Store(&failure)
	if (t.hasEvents() || t.oversight.lent.Load()) && storeaccess.Of(t.store).Reopen(t.ctx, t.conn) {
		t.doom(fmt.Errorf("the database ended the transaction: %w", failure))
	}
}

// registerOversight surrounds the callbacks that run SQL.
func registerOversight(db *gorm.DB) error {
	callbacks := db.Callback()
	return errors.Join(
		callbacks.Create().Replace("gorm:create", oversee(callbacks.Create().Get("gorm:create"))),
		callbacks.Update().Replace("gorm:update", oversee(callbacks.Update().Get("gorm:update"))),
		callbacks.Delete().Replace("gorm:delete", oversee(callbacks.Delete().Get("gorm:delete"))),
		callbacks.Query().Replace("gorm:query", oversee(callbacks.Query().Get("gorm:query"))),
		callbacks.Raw().Replace("gorm:raw", oversee(callbacks.Raw().Get("gorm:raw"))),
	)
}

func oversee(callback func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		watched, _ := gormpool.Unprepared(db.Statement.ConnPool).(*watchedTx)
		if watched == nil || db.Error != nil {
			callback(db)
			return
		}
		tx := watched.transaction()
		if given := db.Statement.SQL.String(); given == "" || tx.followsSavepoint(given) {
			tx.oversight.generated.Add(1)
			defer tx.oversight.generated.Add(-1)
		}
		callback(db)
		if db.Error != nil && !errors.Is(db.Error, gorm.ErrRecordNotFound) {
			tx.statementFailed(db.Error)
		}
	}
}

// followsSavepoint reports a statement that sets a savepoint, or names one that the ledger knows.
func (t transaction) followsSavepoint(sql string) bool {
	verb, name, isSavepoint := parseSavepoint(sql)
	return isSavepoint && isSingle(sql) && (verb == setSavepoint || t.hasSavepoint(name))
}

// ran takes note of a statement that GORM has not built. seenWhole says that its error tells all that it did to the transaction.
func (t *watchedTx) ran(seenWhole bool, err error) {
	switch {
	case t.state.oversight.generated.Load() > 0:
	case err != nil:
		t.transaction().statementFailed(err)
	case !seenWhole:
		t.state.oversight.lapsed.Store(true)
	}
}

func (t *watchedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.ConnPool.ExecContext(ctx, query, args...)
	if t.state.oversight.generated.Load() == 0 {
		t.ran(staysInTransaction(query), err)
	}
	return result, err
}

func (t *watchedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := t.ConnPool.QueryContext(ctx, query, args...)
	t.ran(false, err)
	return rows, err
}

func (t *watchedTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := t.ConnPool.QueryRowContext(ctx, query, args...)
	t.ran(false, row.Err())
	return row
}

func (t *watchedTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	t.ran(false, nil)
	return t.ConnPool.PrepareContext(ctx, query)
}

func (t *watchedTx) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	t.ran(false, nil)
	return t.ConnPool.(gorm.Tx).StmtContext(ctx, stmt)
}
