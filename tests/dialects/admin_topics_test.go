package dialects_test

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var doublings = flag.Int("doublings", 15, "the large backlog has two to the power of this many events in a state")

// parkAll moves the pending events to the parked table, as a forwarder would. Their due time is that of storing.
func parkAll(t *testing.T, o testenv.Outbox, state outbox.State, attempts int, lastError string) {
	const copied = "seq, id, aggregate_type, aggregate_id, event_type, topic, content_type, occurred_at, created_at, unordered, replayed, payload"
	_, err := o.DB.Exec(fmt.Sprintf(`INSERT INTO outbox_parked (%s, key_hash, size, state, place, attempts, strikes, last_error, due_at)
		SELECT %[1]s, 0, 0, '%s', 0, %d, 0, '%s', created_at FROM outbox_events`, copied, state, attempts, lastError))
	require.NoError(t, err)
	_, err = o.DB.Exec("DELETE FROM outbox_events")
	require.NoError(t, err)
}

func TestStatusByTopic(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		insert := func(topic, aggregateType, eventType string) {
			_, err := o.DB.Exec(fmt.Sprintf("INSERT INTO outbox_events (topic, aggregate_type, event_type, payload) VALUES ('%s', '%s', '%s', '')",
				topic, aggregateType, eventType))
			require.NoError(t, err)
		}
		for _, row := range []struct {
			topic, aggregateType, eventType string
			state                           outbox.State
			attempts                        int
			lastError                       string
		}{
			{"released", "a", "e", outbox.Held, 0, "an old error"},
			{"later", "a", "e", outbox.Delayed, 0, ""},
			{"", "", "slow", outbox.Held, 0, relay.TopicIsSlow + ": 3 s"},
			{"", "failing", "e", outbox.Held, 2, "no queue"},
			{"failing", "a", "e", outbox.Held, 0, relay.TopicFails},
			{"failing", "a", "e", outbox.Waiting, 0, ""},
			{"aside", "a", "e", outbox.Held, 0, relay.TopicFails},
			{"dead", "a", "e", outbox.Dead, 1, "too large"},
			{"dead", "a", "e", outbox.Held, 1, "no queue"},
		} {
			insert(row.topic, row.aggregateType, row.eventType)
			parkAll(t, o, row.state, row.attempts, row.lastError)
			time.Sleep(2 * time.Millisecond) // SQLite's clock ticks in milliseconds.
		}
		for i := range 30 {
			insert("new"+strconv.Itoa(i), "a", "e")
		}

		status, err := o.Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Topics, 20)
		require.Equal(t, 15, status.MoreTopics)
		for i := range status.Topics[:5] {
			require.Positive(t, status.Topics[i].OldestAge)
			status.Topics[i].OldestAge = 0
		}
		type counts = map[outbox.State]outbox.Count
		require.Equal(t, []outbox.TopicStatus{
			{Topic: "dead", Health: outbox.TopicHasDeadLetters, Counts: counts{outbox.Dead: {N: 1}, outbox.Held: {N: 1}}, LastError: "too large"},
			{Topic: "failing", Health: outbox.TopicFailing, Counts: counts{outbox.Held: {N: 2}, outbox.Waiting: {N: 1}}, LastError: "no queue"},
			{Topic: "aside", Health: outbox.TopicFailing, Counts: counts{outbox.Held: {N: 1}}, LastError: relay.TopicFails},
			{Topic: "slow", Health: outbox.TopicSlow, Counts: counts{outbox.Held: {N: 1}}, LastError: relay.TopicIsSlow + ": 3 s"},
			{Topic: "released", Health: outbox.TopicBehind, Counts: counts{outbox.Held: {N: 1}}},
		}, status.Topics[:5])
	})
}

func TestStatusByTopicOfALargeBacklog(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		exec := func(statement string) {
			_, err := o.DB.Exec(statement)
			require.NoError(t, err)
		}
		if d.Kind == testenv.Postgres { // The planner goes on believing that the tables are empty.
			exec("ALTER TABLE outbox_events SET (autovacuum_enabled = off); ALTER TABLE outbox_parked SET (autovacuum_enabled = off)")
			exec("ANALYZE outbox_events, outbox_parked")
		}
		fill := func(topic string, doublings int) {
			exec("INSERT INTO outbox_events (topic, event_type, payload) VALUES ('" + topic + "', 'e', '')")
			for range doublings {
				exec("INSERT INTO outbox_events (topic, event_type, payload) SELECT topic, event_type, payload FROM outbox_events WHERE topic = '" + topic + "'")
			}
		}
		fill("huge", *doublings-1)
		fill("small", 0)
		parkAll(t, o, outbox.Held, 0, relay.TopicIsSlow)
		fill("huge", *doublings-2)
		parkAll(t, o, outbox.Held, 0, relay.TopicIsSlow)
		fill("large", *doublings-2)
		parkAll(t, o, outbox.Held, 0, relay.TopicIsSlow)
		fill("huge", 0)
		parkAll(t, o, outbox.Waiting, 0, "")
		fill("huge", *doublings)
		fill("newest", 0)
		// The small topic's event has just failed, in the middle of the backlog.
		exec("UPDATE outbox_parked SET attempts = 1, last_error = 'no queue', due_at = (SELECT MAX(created_at) FROM outbox_events) WHERE topic = 'small'")

		start := time.Now()
		status, err := o.Status(t.Context())
		require.NoError(t, err)
		t.Log(time.Since(start), status.Topics)
		require.Len(t, status.Topics, 4)
		small, huge, large := status.Topics[0], status.Topics[1], status.Topics[2]
		require.Equal(t, []string{"small", "huge", "large", "no queue"}, []string{small.Topic, huge.Topic, large.Topic, small.LastError})
		held := float64(status.Counts[outbox.Held].N)
		require.InDelta(t, 0.75, float64(huge.Counts[outbox.Held].N)/held, 0.15)
		require.InDelta(t, 0.25, float64(large.Counts[outbox.Held].N)/held, 0.15)
		require.InEpsilon(t, status.Counts[outbox.Pending].N, huge.Counts[outbox.Pending].N, 0.01)
		require.Equal(t, outbox.Count{N: 1}, huge.Counts[outbox.Waiting])
		require.True(t, huge.Counts[outbox.Held].Estimated && huge.Counts[outbox.Pending].Estimated)
	})
}
