// Package outboxtest helps an application's tests to see its events.
package outboxtest

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// Entity is a pointer to a struct that embeds an [outbox.Recorder].
type Entity = journal.Holder[outbox.Message]

// Pending returns the events that an entity has recorded and that no write has taken. It needs no database.
// Fields tagged `outbox:"id"` are not filled in yet.
func Pending(tb testing.TB, entity Entity) (messages []outbox.Message) {
	tb.Helper()
	for _, entry := range journal.Unstored(entity, nil) {
		if entry.Err != nil {
			tb.Fatal(entry.Err)
		}
		if entry.AwaitsWrite() {
			messages = append(messages, entry.Message)
		}
	}
	return messages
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
		if json.Unmarshal([]byte("{}"), &event); m.EventType != event.EventName() { //nolint:errcheck // It only makes a pointer non-nil.
			continue
		}
		if err := json.Unmarshal(m.Payload, &event); err != nil {
			tb.Fatalf("decode %s: %v", m.EventType, err)
		}
		events = append(events, event)
	}
	return events
}

// Deliver publishes the committed events now, one at a time and in order, until none is left: delayed
// ones too, and those that the publisher stores meanwhile. It returns them. The publisher may be nil.
// A publish error fails the test. No forwarder may run on the store.
func Deliver(tb testing.TB, store outbox.Store, publisher outbox.Publisher) (delivered []outbox.Message) {
	tb.Helper()
	const name, batch = "outboxtest", 100
	ctx := tb.Context()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("outboxtest: %v", err)
		}
	}
	if tables, ok := store.(interface{ Migrate(context.Context) error }); ok {
		check(tables.Migrate(ctx)) // The test's cleaner may have emptied the partitions table.
	}
	check(store.Heartbeat(ctx, name, time.Hour))
	defer func() { check(store.Heartbeat(ctx, name, 0)) }()
	survey, err := store.Survey(ctx)
	check(err)
	if len(survey.Forwarders) > 1 {
		tb.Fatalf("outboxtest: stop the forwarders first: %v", survey.Forwarders)
	}
	check(store.Claim(ctx, name, len(survey.Partitions)))
	survey, err = store.Survey(ctx)
	check(err)
	var leases []outbox.Lease
	for _, partition := range survey.Partitions {
		leases = append(leases, partition.Lease)
	}
	for {
		refs, err := store.Scan(ctx, outbox.Scan{Leases: leases, Limit: batch})
		if check(err); len(refs) == 0 {
			return delivered
		}
		records, err := store.Load(ctx, leases, refs)
		check(err)
		var outcomes []outbox.Outcome
		for _, record := range records {
			if check(record.Unreadable); publisher != nil {
				check(publisher.Publish(ctx, &record.Message))
			}
			delivered, outcomes = append(delivered, record.Message), append(outcomes, outbox.Outcome{Ref: record.Ref, ID: record.ID, Verdict: outbox.Delete})
		}
		check(store.Complete(ctx, outcomes))
	}
}
