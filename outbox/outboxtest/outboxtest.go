// Package outboxtest helps an application's tests to see its events.
package outboxtest

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// Entity is a pointer to a struct that embeds an [outbox.Recorder].
type Entity = journal.Holder[outbox.Message]

// Pending returns the events that an entity has recorded and that no write has taken. It needs no database.
// Fields tagged `outbox:"id"` are not filled in yet. Events that it has returned do not count as lost.
func Pending(tb testing.TB, entity Entity) (messages []outbox.Message) {
	tb.Helper()
	for _, entry := range journal.Unstored(entity, nil) {
		if entry.Err != nil {
			tb.Fatal(entry.Err)
		}
		if entry.AwaitsWrite() {
			entry.Unwatch()
			messages = append(messages, entry.Message)
		}
	}
	return messages
}

// FailOnLostEvents fails the test, at its end, for each event that it has recorded by then and that no write has
// taken, as when a mapper forgets the recorder. Call it first. An event that was cleared or rolled back is not lost.
func FailOnLostEvents(tb testing.TB) {
	tb.Helper()
	tracker := journal.Track()
	tb.Cleanup(func() {
		tb.Helper()
		for _, lost := range tracker.Stop() {
			tb.Errorf("outboxtest: the event %q was recorded at %s and never stored", lost.Event, lost.Place())
		}
	})
}

// Source lists stored events. gormplugin.Stored(db) is one that also sees into db's transaction.
type Source func(ctx context.Context) ([]outbox.Message, error)

// Stored returns the events that are stored and not yet delivered, oldest first.
// It fails the test if the plugin is not registered.
func Stored(tb testing.TB, source Source) []outbox.Message {
	tb.Helper()
	messages, err := source(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return messages
}

// Names returns the events' names.
func Names(messages []outbox.Message) (names []string) {
	for _, m := range messages {
		names = append(names, m.EventType)
	}
	return names
}

// Decode returns the JSON events that have E's name, as values.
func Decode[E outbox.Event](tb testing.TB, messages []outbox.Message) (events []E) {
	tb.Helper()
	for _, m := range messages {
		var event E
		_ = json.Unmarshal([]byte("{}"), &event) // It only makes a pointer non-nil.
		if m.EventType != event.EventName() {
			continue
		}
		if err := json.Unmarshal(m.Payload, &event); err != nil {
			tb.Fatalf("decode %s: %v", m.EventType, err)
		}
		events = append(events, event)
	}
	return events
}
