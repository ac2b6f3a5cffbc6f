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
