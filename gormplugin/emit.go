package gormplugin

import (
	"cmp"
	"database/sql"
	"fmt"
	"weak"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// Emit stores an event without an entity, in the transaction tx. To keep a key's events
// in order, write or lock the aggregate's row in tx first. After an error, tx cannot commit.
func Emit(tx *gorm.DB, event outbox.Event, options ...outbox.Option) error {
	stores, err := storesOf(tx)
	if err != nil || tx.DryRun {
		return err
	}
	t, ok := transactionOf(tx.Statement.ConnPool, stores)
	if !ok {
		return fmt.Errorf("%w: call Emit inside db.Transaction, or use EmitAlone for an event that describes no write", ErrNoTransaction)
	}
	message, err := outbox.NewMessage(event, options...)
	if err != nil {
		t.doom(err)
		return err
	}
	w := t.enter(tx.Session(&gorm.Session{NewDB: true, Initialized: true}), nil) // Other goroutines may be using tx itself.
	err = t.accept(w, []stagedEvent{{entry: &entry{Order: journal.Next()}, message: message}})
	return cmp.Or(err, t.leave(w, err))
}

// EmitAlone stores an event in a transaction of its own. Use it only for an event that describes no write.
func EmitAlone(db *gorm.DB, event outbox.Event, options ...outbox.Option) error {
	return gormpool.OnPrimary(db).Transaction(func(tx *gorm.DB) error { return Emit(tx, event, options...) })
}

// SQLTx returns the transaction behind tx, to share it with code that does not use GORM.
// It takes the place of tx.Statement.ConnPool.(*sql.Tx). Commit through GORM.
func SQLTx(tx *gorm.DB) (*sql.Tx, error) {
	pool := gormpool.Unprepared(tx.Statement.ConnPool)
	watched, isWatched := pool.(*watchedTx)
	if isWatched {
		watched.state.oversight.lapsed.Store(true)
		pool = gormpool.Unprepared(watched.ConnPool)
	}
	if raw, ok := pool.(*sql.Tx); ok {
		if isWatched {
			watched.state.ledger.setHandle(weak.Make(raw))
		}
		return raw, nil
	}
	return nil, fmt.Errorf("gormbox: the handle is on a %T, not on a *sql.Tx", pool)
}
