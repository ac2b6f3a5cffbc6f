package gormplugin

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

type entry = journal.Entry[outbox.Message]

// ledger follows the events of one transaction.
type ledger struct {
	store   *dialects.Store
	ctx     context.Context // nil if foreign
	foreign bool            // the caller made the transaction, so its end cannot be seen

	mu sync.Mutex
	progress
	staged     []stagedEvent
	savepoints []savepoint
	depth      int     // of nested GORM calls
	calls      []*call // those among them that may have events
	mark       uint64  // the journal's clock when the outermost one began
}

// progress is what a rollback to a savepoint restores.
type progress struct {
	inserted int   // how many of the staged events are in the table
	doomed   error // why the transaction must not commit
}

type stagedEvent struct {
	entry   *entry
	message outbox.Message
}

// transaction is a ledger and the connection that it writes to.
type transaction struct {
	*ledger
	conn gorm.ConnPool
}

// enter begins a GORM call, and returns the journal's clock at the start of the outermost one.
func (l *ledger) enter(c *call) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.depth++; l.depth == 1 {
		l.mark = journal.Now()
	}
	if c != nil {
		l.calls = append(l.calls, c)
	}
	return l.mark
}

// leave ends a GORM call. The outermost one inserts the events of all, as its rows are locked by then.
func (t transaction) leave(ctx context.Context, c *call, failure error) error {
	t.mu.Lock()
	t.depth--
	t.calls = slices.DeleteFunc(t.calls, func(open *call) bool { return open == c })
	due := t.depth == 0 && t.inserted < len(t.staged)
	t.mu.Unlock()
	switch {
	case !due:
		return nil
	case failure != nil:
		// An INSERT now could commit by itself: MySQL ends a transaction on a deadlock.
		t.doom(failure)
		return nil
	}
	return t.flush(ctx)
}

// enclosing returns the open calls around c, or all of them for nil.
func (l *ledger) enclosing(c *call) []*call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.calls), func(open *call) bool { return open == c })
}

func (l *ledger) stage(e *entry, message outbox.Message, a attempt) {
	a.ledger = l
	e.State, e.Attempt = journal.Staged, a
	l.mu.Lock()
	defer l.mu.Unlock()
	l.staged = append(l.staged, stagedEvent{e, message})
}

// flush inserts the events that are not in the table yet, in the order recorded.
func (t transaction) flush(ctx context.Context) error {
	t.mu.Lock()
	fresh := slices.Clone(t.staged[t.inserted:])
	t.inserted = len(t.staged)
	err := t.doomed
	for i := len(t.staged) - len(fresh); i < len(t.staged); i++ {
		if i >= t.lastSavepoint().staged { // No rollback can make it due again.
			t.staged[i].message = outbox.Message{}
		}
	}
	t.mu.Unlock()
	if err != nil || len(fresh) == 0 {
		return err
	}
	slices.SortFunc(fresh, func(a, b stagedEvent) int { return cmp.Compare(a.entry.Order, b.entry.Order) })
	messages := make([]outbox.Message, len(fresh))
	for i, event := range fresh {
		messages[i] = event.message
	}
	if err = t.store.Insert(ctx, t.conn, messages...); err != nil {
		t.doom(err)
	}
	return err
}

// doom keeps the transaction from committing, unless it first rolls back to an earlier savepoint.
func (t transaction) doom(cause error) {
	t.mu.Lock()
	t.doomed = cmp.Or(t.doomed, cause)
	t.mu.Unlock()
	if t.foreign { // Its commit cannot be refused, only forestalled.
		_ = t.conn.(gorm.TxCommitter).Rollback()
		t.end(false)
	}
}

func (l *ledger) end(committed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if committed && len(l.staged) > 0 {
		for _, event := range l.staged {
			event.entry.Finish(journal.Stored)
		}
		l.staged = nil
		l.store.Wake()
	}
	l.rollBackTo(savepoint{progress: progress{doomed: l.doomed}})
	l.savepoints = nil
}

// abandoned reports that database/sql has rolled the transaction back because its context ended.
func (l *ledger) abandoned() bool { return l.ctx != nil && l.ctx.Err() != nil }
