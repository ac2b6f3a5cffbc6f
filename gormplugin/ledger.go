package gormplugin

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// entry is an event in an entity's journal.
type entry = journal.Entry[outbox.Message]

// ledger follows the events of one transaction, from their staging to the commit or a rollback.
// It runs no SQL. It is the [journal.Transaction] of the entries that it stages.
type ledger struct {
	// watched says that the plugin sees the transaction's end, and ctx is then the context that it began with.
	watched bool
	ctx     context.Context

	mu         sync.Mutex
	staged     []stagedEvent
	inserted   int   // the staged events before this index have all been handed out for an INSERT
	inserts    int   // how many INSERTs there have been
	doomed     error // why the transaction must not commit
	savepoints savepoints
	handle     journal.Handle
	adopted    []adoptedEvent
}

// stagedEvent has its message beside the entry, as the key and the payload's ID hold for this write only.
type stagedEvent struct {
	entry   *entry
	message outbox.Message
	// outermost is the write that inserts it. If that is nil, the next one does.
	outermost *write
	// insert is the number of its INSERT, or zero before that.
	insert int
}

// isDueFor reports that an outermost write has yet to insert the event. nil stands for any.
func (e stagedEvent) isDueFor(w *write) bool {
	return e.insert == 0 && (w == nil || e.outermost == nil || e.outermost == w)
}

// adoptedEvent is one that the transaction found in the outbox. It was in doubt, and a rollback makes it so again.
type adoptedEvent struct {
	entry *entry
	from  journal.Transaction
}

// Handle implements [journal.Transaction].
func (l *ledger) Handle() journal.Handle {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.handle
}

func (l *ledger) setHandle(handle journal.Handle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handle = handle
}

// CallerOwned implements [journal.Transaction].
func (l *ledger) CallerOwned() bool { return !l.watched }

// Abandoned implements [journal.Transaction].
func (l *ledger) Abandoned() bool { return l.ctx != nil && l.ctx.Err() != nil }

// add follows events that have been staged in l.
func (l *ledger) add(events []stagedEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.staged = append(l.staged, events...)
}

// adopt follows events that need no INSERT.
func (l *ledger) adopt(events []*entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		l.adopted = append(l.adopted, adoptedEvent{event, event.Transaction()})
		event.Stage(l, event.Attempt())
	}
}

func (l *ledger) hasSavepoint(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.savepoints.index(name) >= 0
}

func (l *ledger) hasEvents() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.staged) > 0
}

func (l *ledger) hasUninserted(of *write) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.staged[l.inserted:], func(event stagedEvent) bool { return event.isDueFor(of) })
}

func messagesOf(events []stagedEvent) []outbox.Message {
	messages := make([]outbox.Message, len(events))
	for i := range events {
		messages[i] = events[i].message
	}
	return messages
}

// takeUninserted returns the messages that a write has to insert now, in the order recorded, or why the transaction must not commit.
func (l *ledger) takeUninserted(of *write) ([]outbox.Message, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inserts++
	var due []stagedEvent
	for i := l.inserted; i < len(l.staged); i++ {
		event := &l.staged[i]
		if event.isDueFor(of) {
			due = append(due, *event)
			event.insert, event.outermost = l.inserts, nil
			// Free the message, unless it was staged before a savepoint: a rollback to that makes it due again.
			if i >= l.savepoints.latest().staged {
				event.message = outbox.Message{}
			}
		}
		if i == l.inserted && event.insert != 0 {
			l.inserted++
		}
	}
	if l.doomed != nil || len(due) == 0 {
		return nil, l.doomed
	}
	slices.SortFunc(due, func(a, b stagedEvent) int { return cmp.Compare(a.entry.Order, b.entry.Order) })
	return messagesOf(due), nil
}

// markDoomed notes why the transaction must not commit. The first cause stands.
func (l *ledger) markDoomed(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doomed = cmp.Or(l.doomed, cause)
}

// committed follows a commit, and reports whether that stored any event.
func (l *ledger) committed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range l.staged {
		event.entry.Commit()
	}
	for _, event := range l.adopted {
		event.entry.Commit()
	}
	hadEvents := len(l.staged) > 0
	l.staged, l.inserted, l.savepoints, l.adopted = nil, 0, nil, nil
	return hadEvents
}

// rolledBack follows a rollback of the whole transaction, or a failed commit.
func (l *ledger) rolledBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.undoAllLocked()
}

// executed follows a raw statement that succeeded, in case it is about a savepoint.
func (l *ledger) executed(sql string) {
	verb, name, ok := parseSavepoint(sql)
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch verb {
	case setSavepoint:
		l.savepoints.set(savepoint{name: name, staged: len(l.staged), inserted: l.inserted, inserts: l.inserts, doomed: l.doomed})
	case releaseSavepoint:
		l.savepoints.release(name)
	case rollBackToSavepoint:
		point, known := l.savepoints.rollBackTo(name)
		if known {
			l.undoSinceLocked(point)
		} else {
			// The savepoint was set without GORM. If some events stand after all, the worst is a duplicate.
			l.undoAllLocked()
		}
	}
}

func (l *ledger) undoAllLocked() {
	l.undoSinceLocked(savepoint{doomed: l.doomed})
	l.savepoints = nil
}

func (l *ledger) undoSinceLocked(point savepoint) {
	for _, event := range l.staged[point.staged:] {
		event.entry.RollBack(l)
	}
	for _, event := range l.adopted {
		if event.entry.StagedIn(l) {
			event.entry.Stage(event.from, event.entry.Attempt())
		}
	}
	l.adopted = nil
	clear(l.staged[point.staged:]) // Through its write, an event would keep the caller's *sql.Tx alive.
	l.staged, l.inserted, l.doomed = l.staged[:point.staged], point.inserted, point.doomed
	for i := point.inserted; i < point.staged; i++ {
		if l.staged[i].insert > point.inserts {
			l.staged[i].insert = 0
		}
	}
}

func (l *ledger) doomedBy() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.doomed
}
