package gormplugin

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"sync"
	"weak"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/storeaccess"
)

// transaction puts a ledger's events into the outbox table. The zero value stands for no transaction.
type transaction struct {
	*ledger
	oversight *oversight
	store     *dialects.Store
	conn      gorm.ConnPool
}

// txState is what the plugin keeps from one statement of a transaction to the next.
// It does not refer to the connection, so that the caller's own *sql.Tx can be garbage-collected.
type txState struct {
	ledger    ledger
	oversight oversight
	store     *dialects.Store
}

func (s *txState) on(conn gorm.ConnPool) transaction {
	return transaction{ledger: &s.ledger, oversight: &s.oversight, store: s.store, conn: conn}
}

// transactionOf returns the transaction that a statement on pool runs in, if any.
func transactionOf(pool gorm.ConnPool, stores storeFinder) (transaction, bool) {
	switch tx := gormpool.Unprepared(pool).(type) {
	case *watchedTx:
		if tx != nil {
			return tx.transaction(), true
		}
	case *sql.Tx:
		if tx != nil {
			return callerOwnedState(tx, stores(tx)).on(tx), true
		}
	case gorm.TxCommitter: // The caller's own, of an unknown type: nothing is kept between its statements.
		state := &txState{store: stores(pool)}
		return state.on(pool), true
	}
	return transaction{}, false
}

// callerOwnedStates maps a weak pointer to each of the callers' own transactions to its *txState.
var callerOwnedStates sync.Map

func callerOwnedState(tx *sql.Tx, store *dialects.Store) *txState {
	key := weak.Make(tx)
	state, found := callerOwnedStates.LoadOrStore(key, &txState{store: store, ledger: ledger{handle: key}})
	if !found {
		runtime.AddCleanup(tx, func(key weak.Pointer[sql.Tx]) { callerOwnedStates.Delete(key) }, key)
	}
	return state.(*txState)
}

var errConfigPanicked = errors.New("gormbox: a function of the plugin's Config panicked")

// accept checks the events that one write has staged, completes them from that write's context,
// and hands them to the ledger. After an error the transaction cannot commit.
func (t transaction) accept(w *write, events []stagedEvent) (err error) {
	if len(events) == 0 {
		return nil
	}
	messages := messagesOf(events)
	defer func() { // Also after a failure, as the rollback must find them.
		for i := range events {
			events[i].message, events[i].outermost = messages[i], w.outermost
		}
		t.add(events)
		if err != nil {
			t.doom(err)
		}
	}()
	err = errConfigPanicked
	return storeaccess.Of(t.store).Prepare(w.db.Statement.Context, messages)
}

// leave ends a write. The outermost one inserts its own events and those of the nested ones. Their rows are locked
// by then, and stay so until the commit, which makes the events of a key take their positions in commit order.
// They cannot wait for a later write: a trigger that it fires may store an event of the same key.
func (t transaction) leave(w *write, failure error) error {
	w.end()
	switch {
	case w.parent != nil || !t.hasUninserted(w):
		return nil
	case failure != nil:
		// An INSERT now could commit by itself: MySQL ends a transaction on a deadlock.
		t.doom(failure)
		return nil
	}
	return t.flush(w.db.Statement.Context, w)
}

// flush inserts an outermost write's events that are not in the table yet, or for nil those of all writes.
// After an error the transaction cannot commit.
func (t transaction) flush(ctx context.Context, of *write) error {
	messages, err := t.takeUninserted(of)
	if err != nil || len(messages) == 0 {
		return err
	}
	if err := storeaccess.Of(t.store).InsertPrepared(ctx, t.conn, messages); err != nil {
		t.doom(err)
		return err
	}
	return nil
}

// doom keeps the transaction from committing, unless it first rolls back to an earlier savepoint.
func (t transaction) doom(cause error) {
	t.markDoomed(cause)
	if t.CallerOwned() { // The plugin cannot refuse its commit, so it rolls back now.
		_ = t.conn.(gorm.TxCommitter).Rollback()
		t.rolledBack()
	}
}
