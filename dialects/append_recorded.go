package dialects

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"weak"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// AppendRecorded stores the events that an entity has recorded in tx, for code that does not use GORM.
// Write the entity's row in tx first. The entity must be [outbox.Aggregated], or its events be recorded
// with [outbox.Aggregate]. After an error, roll tx back.
//
// The store cannot see how tx ends, so the events stay on the entity, and a retry after a rollback stores
// them again under the same IDs. Call ClearEvents if you go on using the entity after the commit, or its events
// are delivered twice.
func (s *Store) AppendRecorded(ctx context.Context, tx *sql.Tx, entity outbox.Entity) error {
	value := reflect.ValueOf(entity)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return fmt.Errorf("outbox: AppendRecorded takes a pointer to an entity that is not nil, but got a %T", entity)
	}
	value = value.Elem()
	current := callersTx{weak.Make(tx)}
	var due []recordedEvent
	for _, path := range journal.Paths[outbox.Message](value.Type()) {
		if err := s.noticeRollback(ctx, tx, journal.LogAt[outbox.Message](value, path)); err != nil {
			return err
		}
		events, err := dueEvents(value, path, current)
		if err != nil {
			return err
		}
		due = append(due, events...)
	}
	if len(due) == 0 {
		return nil
	}
	slices.SortFunc(due, func(a, b recordedEvent) int { return cmp.Compare(a.entry.Order, b.entry.Order) })
	messages := make([]outbox.Message, len(due))
	for i, event := range due {
		messages[i] = event.message
	}
	if err := s.Insert(ctx, tx, messages...); err != nil {
		return err
	}
	for _, event := range due {
		event.entry.Stage(current, journal.Attempt{Write: journal.WholeRow})
	}
	return nil
}

// noticeRollback makes the events of an earlier call or write in tx due again, if a rollback to a savepoint has removed the last of them.
func (s *Store) noticeRollback(ctx context.Context, tx *sql.Tx, log *journal.Log[outbox.Message]) error {
	if log == nil {
		return nil
	}
	staged := slices.DeleteFunc(journal.Unstored(log, nil), func(e *entry) bool { return !e.StagedOn(weak.Make(tx)) })
	if len(staged) == 0 {
		return nil
	}
	found, err := s.internal.Holds(ctx, tx, staged[len(staged)-1].Message.ID)
	if err != nil || found {
		return err
	}
	for _, e := range staged {
		e.Stage(callersTx{}, e.Attempt())
	}
	return nil
}

// Holds implements [storeaccess.Internals].
func (s *internals) Holds(ctx context.Context, tx Executor, id string) (bool, error) {
	// The search ends soon, as an event of an open transaction is among the newest.
	found, err := session{s.Store, ctx, tx}.numbers("SELECT seq FROM {events} WHERE id = ? ORDER BY seq DESC LIMIT 1", id)
	return len(found) > 0, err
}

type entry = journal.Entry[outbox.Message]

// recordedEvent is an entry, and its message with the key filled in.
type recordedEvent struct {
	entry   *entry
	message outbox.Message
}

// callersTx is the [journal.Transaction] of a *sql.Tx, which it does not keep alive.
type callersTx struct{ handle journal.Handle }

func (tx callersTx) Handle() journal.Handle { return tx.handle }
func (callersTx) CallerOwned() bool         { return true }
func (callersTx) Abandoned() bool           { return false }

// dueEvents returns the events that tx has to store, of one of an entity's recorders.
func dueEvents(entity reflect.Value, path journal.Path, tx callersTx) (due []recordedEvent, err error) {
	log := journal.LogAt[outbox.Message](entity, path)
	if log == nil {
		return nil, nil
	}
	var key outbox.Key
	if own, ok := journal.OwnerAs[outbox.Aggregated](entity, path); ok {
		key = own.OutboxAggregate()
	}
	entries := dropRepeated(slices.DeleteFunc(journal.Unstored(log, tx), func(e *entry) bool { return e.StagedOn(tx.handle) }))
	for i, e := range entries {
		// An undone event was left by a write through GORM. A newer one may come from running its command twice.
		undoneForGood := e.State() == journal.Undone &&
			(!journal.WholeRow.Repeats(e.Attempt().Write) || slices.ContainsFunc(entries[i:], isNew))
		if undoneForGood || e.InOpenTransaction() {
			return nil, fmt.Errorf("outbox: the %s's event %q belongs to another write; reload it, or call its ClearEvents",
				entity.Type().Name(), e.Message.EventType)
		}
		message, err := messageOf(e, key)
		if err != nil {
			return nil, err
		}
		due = append(due, recordedEvent{e, message})
	}
	return due, nil
}

func isNew(e *entry) bool { return e.State() == journal.Recorded }

// dropRepeated drops each event of an earlier transaction that a retry has recorded again.
func dropRepeated(entries []*entry) (kept []*entry) {
	unmatched := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !isNew(e) })
	for _, old := range entries {
		i := slices.IndexFunc(unmatched, func(e *entry) bool {
			return old.InDoubt() && e.Message.EventType == old.Message.EventType && bytes.Equal(e.Message.Payload, old.Message.Payload)
		})
		if i < 0 {
			kept = append(kept, old)
			continue
		}
		unmatched = slices.Delete(unmatched, i, i+1)
		old.Drop()
	}
	return kept
}

// messageOf completes an entry's message with the entity's key, unless it has its own.
func messageOf(e *entry, entityKey outbox.Key) (m outbox.Message, err error) {
	m = e.Message
	if m.Key == (outbox.Key{}) {
		m.Key = entityKey
	}
	switch {
	case e.Err != nil:
		return m, e.Err
	case m.Key.ID == "":
		return m, fmt.Errorf("%w %q: it has no key; give the entity an OutboxAggregate method, or record the event with outbox.Aggregate",
			outbox.ErrInvalidEvent, m.EventType)
	case e.WithID != nil:
		m.Payload, err = e.WithID(m.Key.ID)
	}
	return m, err
}
