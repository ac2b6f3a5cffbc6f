// Package journal is the inside of a recorder, shared by the packages that fill and read it.
// M is always outbox.Message, which this package cannot import.
package journal

import (
	"slices"
	"sync/atomic"
)

// State is how far an entry has come.
type State uint8

// The states.
const (
	// Pending entries wait for a write.
	Pending State = iota
	// Staged entries are part of an open transaction.
	Staged
	// Stored entries are committed.
	Stored
	// Dropped entries will never be stored.
	Dropped
)

// Entry is one recorded event. Copies of an entity share their entries, and so their states.
type Entry[M any] struct {
	// Order rises with every entry of the process.
	Order   uint64
	Message M
	// Err says why the event could not be encoded.
	Err error
	// WithID, if not nil, returns the payload with the entity's primary key filled in.
	WithID func(id string) ([]byte, error)
	State  State
	// Attempt is the plugin's note on the last write that carried the entry.
	Attempt any

	previous *Entry[M]
}

// Finish puts the entry in a final state, and frees its payload.
func (e *Entry[M]) Finish(state State) {
	*e = Entry[M]{Order: e.Order, State: state, previous: e.previous}
}

// Log is a list of entries that only grows at its head, so that copies of it do not disturb each other.
// Its operations are functions, as methods would be promoted to the entity.
type Log[M any] struct{ head *Entry[M] }

func (l *Log[M]) log() *Log[M] { return l } //nolint:unused // It is called through Holder.

// Holder is anything that embeds a [Log].
type Holder[M any] interface{ log() *Log[M] }

var clock atomic.Uint64

// Now returns the highest order so far.
func Now() uint64 { return clock.Load() }

// Next returns a new order.
func Next() uint64 { return clock.Add(1) }

// Append adds an entry.
func Append[M any](holder Holder[M], entry *Entry[M]) {
	l := holder.log()
	previous := l.head
	for previous != nil && previous.State == Dropped {
		previous = previous.previous
	}
	if previous != nil && previous.State != Stored {
		entry.previous = previous
	}
	entry.Order, l.head = Next(), entry
}

// Unstored returns the pending and staged entries, oldest first. A write takes all of an entity's
// entries, so the search ends at one that is stored, or that done, which may be nil, accepts.
func Unstored[M any](holder Holder[M], done func(*Entry[M]) bool) (entries []*Entry[M]) {
	for e := holder.log().head; e != nil && e.State != Stored; e = e.previous {
		if e.State == Dropped {
			continue
		}
		if done != nil && done(e) {
			break
		}
		entries = append(entries, e)
	}
	slices.Reverse(entries)
	return entries
}

// Clear drops the pending entries, and lets go of the staged ones.
func Clear[M any](holder Holder[M]) {
	for _, e := range Unstored(holder, nil) {
		if e.State == Pending {
			e.Finish(Dropped)
		}
	}
	holder.log().head = nil
}
