package gormplugin

import (
	"fmt"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// EmitRecorded stores the events that an entity has recorded, in the transaction tx. Write the entity's row first.
// The entity must be [outbox.Aggregated], or its events be recorded with [outbox.Aggregate].
// After a rollback the events are on the entity again, for a retry. After an error, tx cannot commit.
func EmitRecorded(tx *gorm.DB, entity outbox.Entity) error {
	stores, err := storesOf(tx)
	if err != nil || tx.DryRun {
		return err
	}
	t, ok := transactionOf(tx.Statement.ConnPool, stores)
	if !ok {
		return fmt.Errorf("%w: call EmitRecorded inside db.Transaction, or pass For to the write", ErrNoTransaction)
	}
	// It is a write with For whose SQL has run already.
	db := tx.Session(&gorm.Session{NewDB: true}).Clauses(For(entity))
	db.Error = tx.Error
	c := newCall(statement{db, executing}, stores)
	c.retry.write = journal.WholeRow
	if db.AddError(c.start(t)) == nil {
		c.entities.executed = true
		c.entities.markWritten()
	}
	c.finish()
	if db.Error != nil {
		t.doom(db.Error)
	}
	return db.Error
}
