package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

type foundJSON struct {
	ID, State, Group, Error string
	BlockedBy               string `json:"blocked_by"`
}

func TestFollowAndEraseAnAggregate(t *testing.T) {
	t.Setenv("GORMBOX_TIME_LIMIT", "0")
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		stopBooks := testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: "books"}, refuseBad)
		books := testenv.GroupOf(t, o, "books")
		stop := testenv.Forward(t, o.Store, local.NewPublisher(), watermilladapter.Config{Relay: outbox.RelayConfig{Retention: time.Hour}})
		require.NoError(t, o.Put(t.Context(), testenv.Event("D-1", "ok"), testenv.Event("D-1", "bad"), testenv.Event("D-1", "ok"),
			delayed("D-1", time.Hour), testenv.Event("other", "ok")))
		testenv.AwaitCount(t, o, outbox.Delivered, 4)
		testenv.AwaitCount(t, books, outbox.Waiting, 1)
		testenv.AwaitCount(t, books, outbox.Dead, 1)
		testenv.AwaitCount(t, books, outbox.Delivered, 2)
		stop()
		require.NoError(t, o.Put(t.Context(), testenv.Event("D-1", "ok")))

		find := func(args ...string) []foundJSON {
			return decode[struct{ Events []foundJSON }](t, gormbox(0, "", append([]string{"find", "--json"}, args...)...)).Events
		}
		dead := find("orders/D-1", "--group", "books")[0]
		require.Equal(t, []string{"books", "dead"}, []string{dead.Group, dead.State})
		for text, want := range map[string]int{dead.ID: 2, "orders/D-1": 8, "other": 2, "order.changed": 10, "orders": 10} {
			require.Len(t, find(text), want, text)
		}
		require.Regexp(t, `(?s)\noutbox +delivered +`+dead.ID+`.*\ngroup books +dead +.*no such account`, gormbox(0, "", "find", dead.ID))
		require.Contains(t, gormbox(0, "", "find", "orders", "--limit", "1"), "more events than --limit")
		gormbox(exitNotFound, "", "find", "nothing")
		gormbox(exitUsage, "", "find", " ")
		gormbox(exitUsage, "", "find", "orders", "--limit", "0")

		view := gormbox(0, "", "aggregate", "orders/D-1")
		require.Regexp(t, `(?s)^orders/D-1 in the outbox\n.*\ndelayed [^\n]*due at.*\npending .*in the group books\nBlocked by the dead event `+dead.ID+
			`: [^\n]*no such account.*\nhandled .*\ndead .*\nwaiting [^\n]*behind `+dead.ID, view)
		stories := decode[struct {
			Aggregates []struct{ Events, Blockers []foundJSON }
		}](t, gormbox(0, "", "aggregate", "orders/D-1", "--json")).Aggregates
		require.Empty(t, stories[0].Blockers)
		require.Equal(t, []string{dead.ID, dead.ID}, []string{stories[1].Blockers[0].ID, stories[1].Events[2].BlockedBy})
		require.Contains(t, gormbox(0, "", "dead", "causes", "--group", "books"), "\ngormbox dead retry --group books --state dead --topic orders --cause ")

		for _, args := range [][]string{{}, {""}, {"orders"}, {"orders/"}, {"/D-1"}, {"orders/D-1", "--aggregate-id", "other"}, {"orders/D-1", "--prefix", ""}} {
			gormbox(exitUsage, "", append([]string{"erase", "--yes"}, args...)...)
		}
		gormbox(exitNotFound, "", "erase", "--yes", "orders/d-1")
		gormbox(exitNotFound, "", "erase", "--yes", "--aggregate-type", "orders")
		gormbox(exitFailure, "n\n", "erase", "orders/D-1")
		require.Equal(t, "Would erase 8 events of orders/D-1: 5 in the outbox (1 pending, 1 delayed, 3 delivered), 3 in the group books (1 waiting, 1 dead, 1 handled).\n",
			gormbox(0, "", "erase", "orders/D-1", "--dry-run", "--yes"))
		require.Contains(t, gormbox(0, "y\n", "erase", "orders/D-1"), "Erased 8 events of orders/D-1: 5 in the outbox, 3 in the group books.")
		gormbox(exitNotFound, "", "aggregate", "orders/D-1")
		require.Len(t, find("orders"), 2)

		require.Contains(t, gormbox(exitFailure, "", "remove-group", "books", "--yes"), "stop them first")
		stopBooks()
		gormbox(exitUsage, "", "remove-group", "", "--yes")
		gormbox(exitFailure, "", "remove-group", "books")
		require.Equal(t, "Would remove the group books and its 1 event (1 handled).\n", gormbox(0, "", "remove-group", "books", "--dry-run"))
		require.Subset(t, decode[map[string]any](t, gormbox(0, "", "remove-group", "books", "--yes", "--json")), map[string]any{"events": 1.0, "dry_run": false})
		gormbox(exitNotFound, "", "remove-group", "books", "--yes")
		require.Len(t, find("orders"), 1)
	})
}

func TestEraseRefusesAnAmbiguousName(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	o, gormbox := d.Outbox(t), commandOn(t, d)
	for _, key := range []outbox.Key{{Type: "a/b", ID: "c"}, {Type: "a", ID: "b/c"}, {Type: "a", ID: "B/C"}} {
		require.NoError(t, o.Put(t.Context(), outbox.Message{Key: key, EventType: "changed", Payload: []byte("{}")}))
	}
	require.Contains(t, gormbox(exitUsage, "", "erase", "a/b/c", "--yes"), "--aggregate-type a/b --aggregate-id c")
	testenv.AwaitCount(t, o, outbox.Pending, 3)
	gormbox(0, "", "erase", "--aggregate-type", "a/b", "--aggregate-id", "c", "--yes")
	require.Subset(t, decode[map[string]any](t, gormbox(0, "", "erase", "a/b/c", "--yes", "--json")), map[string]any{"aggregate_id": "b/c", "events": 1.0})
	gormbox(exitNotFound, "", "erase", "a/b/c", "--yes")
	testenv.AwaitCount(t, o, outbox.Pending, 1)

	for _, key := range []outbox.Key{{Type: "a/b/c/d/e", ID: "7"}, {Type: "a", ID: "b/c/d/e/7"}} {
		require.NoError(t, o.Put(t.Context(), outbox.Message{Key: key, EventType: "changed", Payload: []byte("{}")}))
	}
	require.Contains(t, gormbox(exitUsage, "", "erase", "a/b/c/d/e/7", "--yes"), "give --aggregate-type and --aggregate-id")
	testenv.AwaitCount(t, o, outbox.Pending, 3)
}

func TestEraseTakesWhatWasDiscardedWhileNothingRan(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		require.NoError(t, o.Put(t.Context(), testenv.Event("17", "secret")))
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
			return outbox.Permanent(errors.New("refused"))
		}), outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		stop()
		gormbox(0, "", "dead", "discard", "--all", "--yes")

		require.Contains(t, gormbox(0, "", "aggregate", "orders/17"), "\ndiscarded ")
		require.Contains(t, gormbox(0, "", "erase", "orders/17", "--dry-run"), "1 in the outbox (1 discarded)")
		gormbox(0, "", "erase", "orders/17", "--yes")
		var left int
		require.NoError(t, o.DB.QueryRow("SELECT COUNT(*) FROM outbox_parked").Scan(&left))
		require.Zero(t, left)
	})
}

func TestEraseFindsAKeyThatAGroupStoredAsItsDigest(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox, db := d.Outbox(t), commandOn(t, d), d.Gorm(t, gorm.Config{})
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		channel, long := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil), strings.Repeat("k", 513)
		foreign := message.NewMessage("1", []byte("secret"))
		foreign.Metadata = message.Metadata{outbox.MetadataAggregateType: "people", outbox.MetadataAggregateID: long}
		require.NoError(t, channel.Publish("orders", foreign))
		consumer, err := inbox.NewConsumer(db, channel, inbox.ConsumerConfig{Group: "books", Logger: testenv.Quiet, Retention: time.Hour})
		require.NoError(t, err)
		inbox.Handle(consumer, "orders", func(context.Context, *gorm.DB, outbox.Raw) error { return nil })
		stop := testenv.Background(t, consumer.Run)
		testenv.Eventually(t, "the consumer is ready", func() bool { return consumer.Ready() == nil })
		books := testenv.GroupOf(t, o, "books")
		testenv.AwaitCount(t, books, outbox.Delivered, 1)
		stop()

		require.Contains(t, gormbox(0, "", "aggregate", "people/"+long), "\nhandled ")
		require.Contains(t, gormbox(0, "", "erase", "people/"+long, "--yes"), "1 in the group books")
		testenv.AwaitCount(t, books, outbox.Delivered, 0)
	})
}
