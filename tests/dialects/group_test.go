package dialects_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/storetest"
	"github.com/gormbox/gormbox/tests/testenv"
)

func joined(t *testing.T, store *dialects.Store, name string) storeaccess.Group {
	group, err := storeaccess.Of(store).InGroup(name)
	require.NoError(t, err)
	require.NoError(t, group.Join(t.Context()))
	return group
}

// groupSubject takes events as the outbox does.
type groupSubject struct{ storeaccess.Group }

func (g groupSubject) Put(ctx context.Context, messages ...outbox.Message) error {
	var run []outbox.Message
	for i, m := range messages {
		m.ID, m.Topic, m.ContentType = cmp.Or(m.ID, uuid.NewString()), m.TopicOrDefault(), cmp.Or(m.ContentType, outbox.ContentTypeJSON)
		m.OccurredAt, m.Payload = cmp.Or(m.OccurredAt, time.Now()), append([]byte{}, m.Payload...)
		run = append(run, m)
		if i+1 < len(messages) && messages[i+1].TopicOrDefault() == m.Topic {
			continue
		}
		if err := g.Receive(ctx, run, time.Hour); err != nil {
			return err
		}
		run = nil
	}
	return nil
}

// occupy gives a group a live consumer, and events in every state with the keys that the suite uses.
func occupy(t *testing.T, group storeaccess.Group) {
	ctx, verdicts := t.Context(), []relay.Verdict{relay.Retain, relay.Hold, relay.DeadLetter, relay.Wait}
	messages, _ := testenv.Grid(4, len(verdicts)+1)
	require.NoError(t, groupSubject{group}.Put(ctx, messages...))
	name := testenv.Name("neighbour")
	require.NoError(t, group.Heartbeat(ctx, name, time.Hour, true))
	require.NoError(t, group.Claim(ctx, name, 64))
	survey, err := group.Survey(ctx)
	require.NoError(t, err)
	var leases []relay.Lease
	for _, partition := range survey.Partitions {
		leases = append(leases, partition.Lease)
	}
	refs, err := group.Scan(ctx, relay.Scan{Leases: leases, Limit: 4 * len(verdicts)})
	require.NoError(t, err)
	records, err := group.Load(ctx, leases, refs)
	require.NoError(t, err)
	var outcomes []relay.Outcome
	for i, record := range records {
		outcomes = append(outcomes, relay.Outcome{Ref: record.Ref, ID: record.ID, Verdict: verdicts[i/4], Key: record.OrderKey(),
			Failure: &relay.Failure{Attempts: 1, RetryIn: time.Hour, HoldsKey: true}})
	}
	require.NoError(t, group.Settle(ctx, leases, outcomes))
}

func TestConformanceOfAGroupBesideOthers(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		neighbours := []storeaccess.Group{joined(t, o.Store, "books"), joined(t, o.Store, "other")}
		for _, neighbour := range neighbours {
			occupy(t, neighbour)
		}
		storetest.Run(t, func(t *testing.T) storetest.Subject {
			// The suite's forwarders have the same names in each test.
			_, err := o.DB.Exec("DELETE FROM outbox_group_forwarders WHERE consumer_group LIKE 'books_%'")
			require.NoError(t, err)
			_, err = o.DB.Exec("DELETE FROM outbox_group_parked WHERE consumer_group LIKE 'books_%'")
			require.NoError(t, err)
			return groupSubject{joined(t, o.Store, testenv.Name("books"))}
		})
		for _, neighbour := range neighbours {
			status, err := neighbour.Status(t.Context())
			require.NoError(t, err)
			require.Equal(t, map[outbox.State]outbox.Count{
				outbox.Pending: {N: 4}, outbox.Delayed: {}, outbox.Held: {N: 4}, outbox.Waiting: {N: 4}, outbox.Dead: {N: 4}, outbox.Delivered: {N: 4},
			}, status.Counts)
			require.Zero(t, status.Owned(""))
			require.Len(t, status.Forwarders, 1)
		}
	})
}

func TestOverlappingReadersStoreEachMessageOnceAndInOrder(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		messages, _ := testenv.Grid(1, 600)
		for i := range messages {
			messages[i].ID = fmt.Sprint("é ", i%2, strings.Repeat(" ", i/2%3), i/6)
		}
		var readers sync.WaitGroup
		for _, size := range []int{7, 50, 250} {
			group := groupSubject{joined(t, o.Store, "books")}
			readers.Go(func() {
				for batch := range slices.Chunk(messages, size) {
					testenv.Eventually(t, "the batch is stored", func() bool { return group.Put(ctx, batch...) == nil })
				}
			})
		}
		readers.Wait()
		books, err := o.Group(ctx, "books")
		require.NoError(t, err)
		page, err := books.List(ctx, outbox.Filter{State: outbox.Pending}, 0, 1000)
		require.NoError(t, err)
		require.Len(t, page.Entries, len(messages))
		for i, entry := range page.Entries {
			require.Equal(t, messages[i].ID, entry.ID)
		}
		_, err = o.Group(ctx, "Books")
		require.ErrorIs(t, err, outbox.ErrNoGroup)
		require.ErrorContains(t, err, `["books"]`)
	})
}

func TestAMessageIsMarkedOnceUntilItIsForgotten(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		books := joined(t, o.Store, "books")
		isFirst := func(group storeaccess.Group, topic, id string, remember time.Duration) bool {
			first, err := group.MarkHandled(ctx, nil, storeaccess.HandledMark{Topic: topic, ID: id, Remember: remember, IdleLimit: time.Minute})
			require.NoError(t, err)
			return first
		}
		require.True(t, isFirst(books, "a", "1", time.Hour))
		require.True(t, isFirst(books, "b", "1", time.Hour))
		require.True(t, isFirst(joined(t, o.Store, "mail"), "a", "1", time.Hour))
		require.True(t, isFirst(books, "a", "brief", time.Millisecond))
		require.False(t, isFirst(books, "a", "brief", time.Millisecond))

		waited := outbox.Message{ID: "waited", Topic: "a", EventType: "x", Payload: []byte{}, OccurredAt: time.Now()}
		require.NoError(t, books.Receive(ctx, []outbox.Message{waited}, time.Millisecond))
		require.True(t, isFirst(books, "a", "waited", time.Hour))
		time.Sleep(10 * time.Millisecond)
		_, err := books.Forget(ctx)
		require.NoError(t, err)
		require.True(t, isFirst(books, "a", "brief", time.Hour))
		require.False(t, isFirst(books, "a", "waited", time.Hour))
		require.False(t, isFirst(books, "a", "1", time.Hour))
	})
}

func TestBatchesOfEveryLengthLeaveFewPreparedStatements(t *testing.T) {
	t.Parallel()
	o := testenv.NewDatabase(t, testenv.Postgres).Outbox(t)
	o.DB.SetMaxOpenConns(1)
	group := groupSubject{joined(t, o.Store, "books")}
	for n := range 60 {
		messages, _ := testenv.Grid(n+1, 1)
		require.NoError(t, group.Put(t.Context(), messages...))
	}
	testenv.AwaitCount(t, group, outbox.Pending, 60*61/2)
	var prepared int
	require.NoError(t, o.DB.QueryRow("SELECT COUNT(*) FROM pg_prepared_statements").Scan(&prepared))
	require.Less(t, prepared, 60)
}
