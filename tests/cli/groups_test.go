package cli_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

func refuseBad(_ context.Context, payload string) error {
	if payload == "bad" {
		return outbox.Permanent(errors.New("no such account"))
	}
	return nil
}

func TestCommandsWorkOnAGroup(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		gormbox := func(code int, args ...string) string {
			t.Helper()
			return command(t, code, "y\n", append(args, "--database", d.URL)...)
		}
		o := d.Outbox(t)
		var (
			repaired atomic.Bool
			handled  atomic.Int64
		)
		stopBooks := testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: "books"}, func(ctx context.Context, payload string) error {
			if repaired.Load() {
				handled.Add(1)
				return nil
			}
			return refuseBad(ctx, payload)
		})
		testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: "mail"}, refuseBad)
		books, mail := testenv.GroupOf(t, o, "books"), testenv.GroupOf(t, o, "mail")
		testenv.Forward(t, o.Store, local.NewPublisher(), watermilladapter.Config{Relay: outbox.RelayConfig{Retention: time.Hour}})
		require.NoError(t, o.Put(t.Context(), testenv.Event("1", "bad"), testenv.Event("1", "ok"), testenv.Event("2", "bad"), testenv.Event("3", "ok")))
		testenv.AwaitCount(t, o, outbox.Delivered, 4)
		for _, group := range []outbox.Admin{books, mail} {
			testenv.AwaitCount(t, group, outbox.Dead, 2)
			testenv.AwaitCount(t, group, outbox.Waiting, 1)
			testenv.AwaitCount(t, group, outbox.Delivered, 1)
		}

		require.Regexp(t, `(?s)2 consumer groups need attention.*\nbooks +critical +1 +1 +2 .*\nmail +critical .*the group mail is over the threshold --max-dead 1`,
			gormbox(exitUnhealthy, "status", "--max-dead", "1"))
		all := gormbox(0, "status", "--json", "--max-dead", "2")
		require.Subset(t, decode[map[string]any](t, all), map[string]any{"health": "ok", "dead": 0.0, "delivered": 4.0})
		want := map[string]any{"group": "books", "health": "critical", "dead": 2.0, "delivered": 1.0}
		require.Subset(t, decode[struct{ Groups []map[string]any }](t, all).Groups[0], want)
		require.Subset(t, decode[map[string]any](t, gormbox(0, "status", "--json", "--group", "books")), want)
		require.Regexp(t, `(?s)See: gormbox dead list --group books\n.*\nhandled +1\n.*\nCONSUMER +PARTITIONS`, gormbox(0, "status", "--group", "books"))

		for _, args := range [][]string{{"status"}, {"dead", "list"}, {"dead", "show", "x"}, {"dead", "retry", "--all"}, {"purge", "--all"}, {"unsubscribe", "orders"}} {
			require.Contains(t, gormbox(exitNotFound, slices.Concat(args, []string{"--group", "boks"})...), `["books" "mail"]`)
			gormbox(exitUsage, slices.Concat(args, []string{"--group", ""})...)
		}
		require.Equal(t, "No dead events.\n", gormbox(0, "dead", "list"))
		id := decode[[]entryJSON](t, gormbox(0, "dead", "list", "--group", "books", "--aggregate-id", "2", "--json"))[0].ID
		require.Regexp(t, `(?s)group +books.*no such account.*\nbad\n`, gormbox(0, "dead", "show", id, "--group", "books"))
		require.Contains(t, gormbox(exitNotFound, "dead", "retry", "no UUID", "--group", "books"), "not among the dead events of the group books")
		require.Contains(t, gormbox(0, "dead", "discard", id, "--group", "books"), "Really discard 1 dead event of the group books for good?")
		repaired.Store(true)
		gormbox(0, "dead", "retry", "--all", "--group", "books")
		testenv.AwaitCount(t, books, outbox.Delivered, 3)
		require.Len(t, decode[[]entryJSON](t, gormbox(0, "dead", "list", "--group", "books", "--state", "handled", "--json")), 3)
		gormbox(0, "status", "--group", "books", "--max-dead", "0")

		require.Equal(t, "Replayed 1 handled event of the group books.\n", gormbox(0, "replay", "--aggregate-id", "3", "--group", "books"))
		testenv.Eventually(t, "the replay is handled", func() bool { return handled.Load() == 3 })
		stopBooks()
		gormbox(0, "purge", "--all", "--group", "books")
		testenv.AwaitCount(t, books, outbox.Delivered, 0)
		require.Contains(t, gormbox(0, "status", "--group", "books"), "No consumer is running")

		// Nothing has touched the outbox or the other group.
		testenv.AwaitCount(t, o, outbox.Delivered, 4)
		testenv.AwaitCount(t, mail, outbox.Dead, 2)
		testenv.AwaitCount(t, mail, outbox.Delivered, 1)

		gormbox(exitUsage, "unsubscribe", "orders")
		gormbox(exitUsage, "unsubscribe", "--group", "books")
		require.Equal(t, "The group books no longer gets the topic orders.\n", gormbox(0, "unsubscribe", "--group", "books", "orders", "orders"))
		require.Contains(t, gormbox(exitNotFound, "unsubscribe", "--group", "books", "orders"), `no subscription to ["orders"]`)
		require.NoError(t, o.Put(t.Context(), testenv.Event("4", "ok")))
		testenv.AwaitCount(t, o, outbox.Delivered, 5)
		testenv.AwaitCount(t, mail, outbox.Delivered, 2)
		testenv.AwaitCount(t, books, outbox.Pending, 0)
	})
}

func TestForwardWithoutABroker(t *testing.T) {
	require.Contains(t, command(t, 0, "", "forward", "--help"), "local://")
	d := testenv.NewDatabase(t, testenv.Postgres)
	o := d.Outbox(t)
	testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: "books"}, refuseBad)
	forwarder := testenv.Spawn(t, exec.Command(testenv.Build(t, "cmd/gormbox"),
		"forward", "--database", d.URL, "--broker", "local://", "--metrics-listen", "127.0.0.1:0"))
	base := forwarder.Await(t, `http://[\d.:]+`)
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "bad"), testenv.Event("2", "ok")))
	testenv.AwaitCount(t, testenv.GroupOf(t, o, "books"), outbox.Delivered, 1)
	testenv.AwaitCount(t, testenv.GroupOf(t, o, "books"), outbox.Dead, 1)

	_, scrape := get(t, base+"/metrics", "")
	for _, line := range []string{
		`gormbox_events{state="dead"} 0`, `gormbox_consumer_events{group="books",state="dead"} 1`,
		`gormbox_consumer_oldest_age_seconds{group="books"}`, `gormbox_consumer_partitions_unowned{group="books"} 0`,
		`gormbox_consumer_topic_health{group="books",health="dead",topic="orders"} 1`,
	} {
		require.Contains(t, scrape, line)
	}
	promtool(t, scrape, "check", "metrics")
	require.NoError(t, forwarder.Terminate())
}

func TestConsumerAlerts(t *testing.T) {
	path, err := filepath.Abs("testdata/consumer_alerts.yml")
	require.NoError(t, err)
	promtool(t, "", "test", "rules", path)
}
