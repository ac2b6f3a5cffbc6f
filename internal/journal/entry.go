package journal

import (
	"database/sql"
	"reflect"
	"weak"
)

// State is where an entry is in its life. The package comment draws the transitions.
type State uint8

const (
	// Recorded entries wait for their first write.
	Recorded State = iota
	// Staged entries are part of a transaction that has not been seen to end.
	Staged
	// Committed entries are in the outbox.
	Committed
	// Undone entries describe a change that did not reach the database. They wait for a retry of their write.
	Undone
	// Dropped entries have been given up.
	Dropped
)

// Transaction is what an entry knows of the transaction that it is staged in.
type Transaction interface {
	// CallerOwned reports that the application began it without GORM, so that its end cannot be seen.
	CallerOwned() bool
	// Abandoned reports that database/sql has rolled it back, because its context ended.
	Abandoned() bool
	// Handle identifies its *sql.Tx if the application has that, and is zero otherwise.
	Handle() Handle
}

// Handle identifies a *sql.Tx without keeping it alive.
type Handle = weak.Pointer[sql.Tx]

// Attempt describes a write that tried to store an entry.
type Attempt struct {
	Write Signature
	// ByHook says that a hook recorded the entry during the write, and so will record it again on a retry.
	ByHook bool
	// Table is the table that was written, if that is known.
	Table string
	// Struct is the type that was written, if the entry was found in it.
	Struct reflect.Type
}

// Entry is one event of an entity. Copies of the entity share their entries, and so their states.
// The zero value is [Recorded].
type Entry[M any] struct {
	// Order rises with every entry of the process.
	Order   uint64
	Message M
	// Err says why the event could not be encoded.
	Err error
	// WithID, if not nil, returns the payload with the entity's primary key filled in.
	WithID func(id string) ([]byte, error)

	state    State
	pinned   bool
	attempt  Attempt     // while Staged or Undone
	tx       Transaction // while Staged
	previous *Entry[M]
	watch    watch // until it is Committed or Dropped
}

// State returns the entry's state.
func (e *Entry[M]) State() State { return e.state }

// Attempt returns the write that a [Staged] or [Undone] entry belongs to.
func (e *Entry[M]) Attempt() Attempt { return e.attempt }

// AwaitsWrite reports whether the entry is [Recorded] or [Undone].
func (e *Entry[M]) AwaitsWrite() bool { return e.state == Recorded || e.state == Undone }

// StagedIn reports whether tx holds the entry.
func (e *Entry[M]) StagedIn(tx Transaction) bool { return e.state == Staged && e.tx == tx }

// Transaction returns the transaction that holds a [Staged] entry, or nil.
func (e *Entry[M]) Transaction() Transaction { return e.tx }

// StagedOn reports whether the entry is staged on that *sql.Tx, with GORM or without.
func (e *Entry[M]) StagedOn(handle Handle) bool {
	return e.state == Staged && handle != Handle{} && e.tx.Handle() == handle
}

// InDoubt reports that the entry is staged in the caller's own transaction, which may or may not have committed.
func (e *Entry[M]) InDoubt() bool { return e.state == Staged && e.tx.CallerOwned() }

// InOpenTransaction reports that the entry is staged in a transaction that is known to be still open.
func (e *Entry[M]) InOpenTransaction() bool {
	return e.state == Staged && !e.tx.CallerOwned() && !e.tx.Abandoned()
}

// Stage makes the entry part of tx, in which attempt has written its entity.
func (e *Entry[M]) Stage(tx Transaction, attempt Attempt) {
	e.move(Staged, attempt, tx)
	e.watch.setAccounted(true)
}

// Commit notes that the entry is in the outbox, and frees its payload.
func (e *Entry[M]) Commit() { e.finish(Committed) }

// RollBack undoes the entry if tx still holds it. It keeps its attempt, to be compared with the next write.
func (e *Entry[M]) RollBack(tx Transaction) {
	if e.StagedIn(tx) {
		e.state, e.tx = Undone, nil
	}
}

// Miss undoes a [Recorded] entry whose write failed or matched no row.
// An entry that has had a write before keeps that one as its attempt.
func (e *Entry[M]) Miss(attempt Attempt) {
	if e.state == Recorded {
		e.move(Undone, attempt, nil)
	}
}

// Overwrite undoes the entry because a query may have overwritten the change that it describes.
// No write counts as its retry.
func (e *Entry[M]) Overwrite() { e.move(Undone, Attempt{Write: Overwritten}, nil) }

// Drop gives the entry up, and frees its payload.
func (e *Entry[M]) Drop() { e.finish(Dropped) }

// SetPinned says whether a write that carries the entry is running. It is no change of state.
func (e *Entry[M]) SetPinned(pinned bool) { e.pinned = pinned }

// Pinned reports that a write that carries the entry is running, so that a reload by its hooks must leave the entry alone.
func (e *Entry[M]) Pinned() bool { return e.pinned }

// move changes the state, unless that is final.
func (e *Entry[M]) move(to State, attempt Attempt, tx Transaction) {
	if e.state != Committed && e.state != Dropped {
		e.state, e.attempt, e.tx, e.pinned = to, attempt, tx, false
	}
}

// finish enters a final state. Only the database's commit overrules an earlier Drop.
func (e *Entry[M]) finish(state State) {
	if e.state != Committed {
		e.watch.end()
		*e = Entry[M]{Order: e.Order, state: state, previous: e.previous}
	}
}
