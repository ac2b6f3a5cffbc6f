package gormplugin

import (
	"errors"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/gormpool"
)

// registrar is the part of GORM's unexported callback type that the plugin needs.
type registrar interface {
	Register(name string, fn func(*gorm.DB)) error
	Replace(name string, fn func(*gorm.DB)) error
}

// chain is GORM's unexported list of callbacks for one operation.
type chain[R registrar] interface {
	Before(name string) R
	Get(name string) func(*gorm.DB)
	Replace(name string, fn func(*gorm.DB)) error
}

func registerCallbacks(db *gorm.DB, stores storeFinder) error {
	callbacks, exec := db.Callback(), writer{stores, executing}
	err := errors.Join(
		registerWrite(callbacks.Create(), writer{stores, creating}, "gorm:save_after_associations"),
		registerWrite(callbacks.Update(), writer{stores, updating}, "gorm:save_after_associations"),
		registerWrite(callbacks.Delete(), writer{stores, deleting}, "gorm:after_delete"),
		callbacks.Query().Before("gorm:query").Register("gormbox:before_query", beforeQuery),
		callbacks.Query().Before("gorm:preload").Register("gormbox:after_query", func(db *gorm.DB) { afterQuery(db, stores) }),
		callbacks.Query().Before("gorm:query").Register("gormbox:raw_write", refuseRawWrite),
		callbacks.Row().Before("gorm:row").Register("gormbox:raw_write", refuseRawWrite),
		callbacks.Raw().Before("gorm:raw").Register("gormbox:start", exec.startExec),
		callbacks.Raw().After("gorm:raw").Register("gormbox:finish", exec.finishExec),
		callbacks.Raw().After("gorm:raw").Register("gormbox:savepoints", func(db *gorm.DB) { afterRaw(db, stores) }),
	)
	// An earlier dbresolver has pools of its own, and db.Clauses(dbresolver.Write).Begin() picks one through this callback.
	if resolve := callbacks.Query().Get(gormpool.ResolverName); resolve != nil {
		err = errors.Join(err, callbacks.Query().Before("*").Replace(gormpool.ResolverName, func(db *gorm.DB) {
			resolve(db)
			db.Statement.ConnPool = watchPool(db.Statement.ConnPool, stores)
		}))
	}
	return err
}

// afterRaw shows raw statements to the ledger, as GORM sends its savepoints that way.
func afterRaw(db *gorm.DB, stores storeFinder) {
	tx, inTransaction := transactionOf(db.Statement.ConnPool, stores)
	if inTransaction && db.Error == nil && !db.DryRun {
		tx.executed(db.Statement.SQL.String())
	}
}

// registerWrite anchors every callback with Before, as After would sort it behind the commit.
func registerWrite[R registrar](callbacks chain[R], w writer, afterWrite string) error {
	op := string(w.op)
	err := errors.Join(
		callbacks.Before("gorm:before_"+op).Register("gormbox:start", w.start),
		callbacks.Before("gorm:"+op).Register("gormbox:before_write", withCall((*call).beforeWrite)),
		callbacks.Before(afterWrite).Register("gormbox:after_write", withCall((*call).afterWrite)),
		callbacks.Before("gorm:commit_or_rollback_transaction").Register("gormbox:finish", w.finish),
	)
	// These run the application's hooks and valuers. A panic there would skip the plugin's last callback.
	for _, name := range []string{op, "before_" + op, "after_" + op, "save_before_associations", "save_after_associations", "delete_before_associations"} {
		if callback := callbacks.Get("gorm:" + name); callback != nil {
			err = errors.Join(err, callbacks.Replace("gorm:"+name, w.guard(callback)))
		}
	}
	return err
}

// writer holds the callbacks of one operation.
type writer struct {
	stores storeFinder
	op     operation
}

// callKey finds a call among a statement's settings, which nested statements inherit.
type callKey struct{}

// callOf returns the call of this very statement, or nil.
func callOf(db *gorm.DB) *call {
	setting, _ := db.Statement.Settings.Load(callKey{})
	c, ok := setting.(*call)
	if !ok || c.db.Statement != db.Statement {
		return nil
	}
	return c
}

// withCall makes a callback of one of a call's steps.
func withCall(step func(*call) error) func(*gorm.DB) {
	return func(db *gorm.DB) {
		c := callOf(db)
		if c != nil && c.proceeds() {
			_ = db.AddError(step(c))
		}
	}
}

func startedByGorm(db *gorm.DB) bool {
	_, started := db.InstanceGet("gorm:started_transaction")
	return started && !db.SkipDefaultTransaction
}

// watchDefaultTransaction wraps a transaction that GORM began on a pool that is not wrapped, such as one connection.
func (w writer) watchDefaultTransaction(db *gorm.DB) {
	stmt := db.Statement
	_, watched := gormpool.Unprepared(stmt.ConnPool).(*watchedTx)
	if watched || db.Error != nil || !startedByGorm(db) {
		return
	}
	if prepared, ok := stmt.ConnPool.(*gorm.PreparedStmtTX); ok {
		prepared.Tx = watchTx(stmt.Context, prepared.Tx, w.stores(prepared.Tx))
	} else {
		stmt.ConnPool = watchTx(stmt.Context, stmt.ConnPool, w.stores(stmt.ConnPool))
	}
}

func (w writer) start(db *gorm.DB) {
	w.watchDefaultTransaction(db)
	inheritRefusal(db)
	tx, inTransaction := transactionOf(db.Statement.ConnPool, w.stores)
	s := statement{db, w.op}
	if db.Error == nil && s.mayHaveEvents() {
		c := newCall(s, w.stores)
		db.Statement.Settings.Store(callKey{}, c)
		_ = db.AddError(c.start(tx))
	} else if inTransaction {
		tx.enter(db, nil) // Its hooks and associations may still have events.
	}
}

func (w writer) finish(db *gorm.DB) {
	if c := callOf(db); c != nil {
		db.Statement.Settings.Delete(callKey{})
		c.finish()
	} else if own, _ := db.Plugins[writeMark].(*write); own != nil && own.db == db {
		t, _ := transactionOf(db.Statement.ConnPool, w.stores)
		_ = db.AddError(t.leave(own, db.Error))
	}
}

var errPanicked = errors.New("gormbox: a hook panicked")

// guard finishes the call if callback panics.
func (w writer) guard(callback func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		returned := false
		defer func() {
			if !returned {
				_ = db.AddError(errPanicked)
				w.finish(db)
				if startedByGorm(db) { // GORM would leave it open, and the events staged.
					db.Rollback()
				}
			}
		}()
		callback(db)
		returned = true
	}
}
