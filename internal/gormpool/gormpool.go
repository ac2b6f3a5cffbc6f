// Package gormpool finds the pools and transactions behind GORM's handles.
package gormpool

import "gorm.io/gorm"

// ResolverName is that of dbresolver's plugin and callbacks.
const ResolverName = "gorm:db_resolver"

// OnPrimary returns a handle on the pool that a write through db would use.
func OnPrimary(db *gorm.DB) *gorm.DB {
	db = db.Session(&gorm.Session{Initialized: true})
	if resolve := db.Callback().Create().Get(ResolverName); resolve != nil {
		resolve(db)
	}
	return db
}

// Unprepared returns the transaction inside GORM's wrappers for PrepareStmt.
func Unprepared(pool gorm.ConnPool) gorm.ConnPool {
	for {
		prepared, ok := pool.(*gorm.PreparedStmtTX)
		if !ok {
			return pool
		}
		pool = prepared.Tx
	}
}

// Lendable is a transaction that the plugin watches. A consumer lends it to a handler, which must not end it.
type Lendable interface {
	// Lend makes Commit and Rollback fail, and has the plugin notice when the server ends the transaction.
	Lend()
	// Reclaim undoes that.
	Reclaim() Loan
}

// Loan is what became of a transaction while it was lent.
type Loan struct {
	// Followed says that the plugin saw the outcome of every statement, and that none could end the transaction.
	Followed bool
	// Doomed is why it must not commit, and Failure the error of the last statement that failed.
	Doomed, Failure error
}
