package outboxtest

import (
	"testing"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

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
	check(store.Migrate(ctx)) // The test's cleaner may have emptied the partitions table.
	internals, err := storeaccess.Find(store)
	check(err)
	check(internals.Heartbeat(ctx, name, time.Hour, false))
	defer func() { check(internals.Heartbeat(ctx, name, 0, false)) }()
	survey, err := internals.Survey(ctx)
	check(err)
	if len(survey.Forwarders) > 1 {
		tb.Fatalf("outboxtest: stop the forwarders first: %v", survey.Forwarders)
	}
	check(internals.Claim(ctx, name, len(survey.Partitions)))
	survey, err = internals.Survey(ctx)
	check(err)
	var leases []relay.Lease
	for _, partition := range survey.Partitions {
		leases = append(leases, partition.Lease)
	}
	for {
		refs, err := internals.Scan(ctx, relay.Scan{Leases: leases, Limit: batch})
		check(err)
		if len(refs) == 0 {
			return delivered
		}
		records, err := internals.Load(ctx, leases, refs)
		check(err)
		var outcomes []relay.Outcome
		for _, record := range records {
			check(record.Unreadable)
			if publisher != nil {
				check(publisher.Publish(ctx, &record.Message))
			}
			delivered, outcomes = append(delivered, record.Message), append(outcomes, relay.Outcome{Ref: record.Ref, ID: record.ID, Verdict: relay.Delete})
		}
		check(internals.Complete(ctx, outcomes))
	}
}
