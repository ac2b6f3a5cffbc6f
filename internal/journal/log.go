package journal

import (
	"slices"
	"sync/atomic"
)

// Log is a list of entries that only grows at its head, so that copies of it do not disturb each other.
// Its operations are functions, as methods would be promoted to the entity.
type Log[M any] struct{ head *Entry[M] }

func (l *Log[M]) log() *Log[M] { return l } //nolint:unused // It is called through Holder.

// Holder is anything that embeds a [Log].
type Holder[M any] interface{ log() *Log[M] }

var clock atomic.Uint64

// Now returns the highest order so far. An entry with a higher one was recorded later.
func Now() uint64 { return clock.Load() }

// Next returns a new order.
func Next() uint64 { return clock.Add(1) }

// Append adds an entry. It unlinks finished entries, so that a long-lived entity does not pile them up.
func Append[M any](holder Holder[M], entry *Entry[M]) {
	l := holder.log()
	previous := l.head
	for previous != nil && previous.state == Dropped {
		previous = previous.previous
	}
	if previous != nil && previous.state != Committed {
		entry.previous = previous
	}
	entry.Order, l.head = Next(), entry
}

// Unstored returns the entries that tx, which may be nil, has yet to store, oldest first. That includes those
// staged in another transaction. A write takes all of an entity's entries, so the search ends at the first that is done.
func Unstored[M any](holder Holder[M], tx Transaction) (entries []*Entry[M]) {
	// A write takes all of an entity's entries, so those before a stored one are stored too.
	for e := holder.log().head; e != nil && e.state != Committed && !e.StagedIn(tx); e = e.previous {
		if e.state != Dropped {
			entries = append(entries, e)
		}
	}
	slices.Reverse(entries)
	return entries
}

// Latest returns the newest entry, or nil.
func Latest[M any](holder Holder[M]) *Entry[M] { return holder.log().head }

// AwaitsWrite reports whether any entry does.
func AwaitsWrite[M any](holder Holder[M]) bool {
	for e := holder.log().head; e != nil && e.state != Committed; e = e.previous {
		if e.AwaitsWrite() {
			return true
		}
	}
	return false
}

// Clear drops the entries that await a write, and leaves the staged ones to their transaction.
func Clear[M any](holder Holder[M]) {
	for _, e := range Unstored(holder, nil) {
		if e.AwaitsWrite() {
			e.Drop()
		}
	}
	holder.log().head = nil
}
