package bench

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

var (
	perSecond = []string{"events/s"}
	mainTwo   = []testenv.Kind{testenv.Postgres, testenv.MySQL}
)

func each(t *testing.T, kinds []testenv.Kind, test func(*testing.T, testenv.Kind)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// behind returns the URL of a server whose answers take so much longer.
func behind(t *testing.T, url string, distance time.Duration) string {
	if distance == 0 {
		return url
	}
	return testenv.NewDelayingProxy(t, url, distance).URL
}

// publisherFor returns a publisher that is connected, and whose topic exists.
func publisherFor(t *testing.T, w workload) *counter {
	if w.broker == "" {
		return newCounter(w, nil)
	}
	url := testenv.URL(t, w.broker)
	publisher, err := broker.NewPublisher(behind(t, url, w.distance), nil)
	require.NoError(t, err)
	testenv.Eventually(t, "the topic exists", func() bool { return publisher.Publish(w.topic, message.NewMessage("first", nil)) == nil })
	c := newCounter(w, publisher)
	t.Cleanup(func() {
		require.NoError(t, publisher.Close())
		if w.broker == testenv.RabbitMQ {
			require.Greater(t, deleteQueue(t, url, w.topic), int(c.arrived.Load()), "the queue holds all that was confirmed")
		}
	})
	return c
}

func deleteQueue(t *testing.T, url, queue string) (messages int) {
	connection, err := amqp091.Dial(url)
	require.NoError(t, err)
	defer connection.Close()
	channel, err := connection.Channel()
	require.NoError(t, err)
	messages, err = channel.QueueDelete(queue, false, false, false)
	require.NoError(t, err)
	return messages
}

func fill(t *testing.T, o testenv.Outbox, w workload) {
	for batch := range w.batches() {
		require.NoError(t, o.Put(t.Context(), batch...))
	}
}

func forwarders(t *testing.T, n int, store outbox.Store, publisher message.Publisher, config outbox.RelayConfig) func(context.Context) error {
	forwarder, err := watermilladapter.NewForwarder(store, publisher, watermilladapter.Config{Relay: config})
	require.NoError(t, err)
	return func(ctx context.Context) error {
		var group errgroup.Group
		for range n {
			group.Go(func() error { return forwarder.Run(ctx) })
		}
		return group.Wait()
	}
}

func drain(name string, w workload, n int, config outbox.RelayConfig) contender {
	return contender{name, func(t *testing.T) []float64 {
		w := w.withDefaults()
		d := testenv.NewDatabase(t, w.database)
		o, publisher := d.Outbox(t), publisherFor(t, w)
		fill(t, o, w)
		store := o.Store
		if w.distance > 0 {
			d.URL = behind(t, d.URL, w.distance)
			store = o.WithPool(d.Open(t))
		}
		rate := publisher.rate(t, 0, forwarders(t, n, store, publisher, config))
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		return []float64{rate}
	}}
}

func gormbox(w workload) contender { return drain("gormbox", w, 1, outbox.RelayConfig{}) }

func TestDrain(t *testing.T) {
	var groups []chartGroup
	for _, database := range []struct {
		name string
		kind testenv.Kind
	}{{"Postgres", testenv.Postgres}, {"MySQL", testenv.MySQL}} {
		w := workload{database: database.kind}
		t.Run(database.name+" to nowhere", func(t *testing.T) {
			results := compare(t, *rounds, perSecond, gormbox(w), handWritten(w), watermillDrain(w, true), watermillDrain(w, false))
			groups = append(groups, chartGroup{database.name + " to a discarding publisher", results})
		})
		w.broker = testenv.RabbitMQ
		t.Run(database.name+" to RabbitMQ", func(t *testing.T) {
			results := compare(t, *rounds, perSecond, gormbox(w), rabbitMQAlone(w), publisherAlone(w), watermillDrain(w, true))
			groups = append(groups, chartGroup{database.name + " to RabbitMQ, confirmed", results})
		})
	}
	if *chart != "" {
		require.NoError(t, drawChart(*chart, groups))
	}
}

func TestOtherBrokers(t *testing.T) {
	each(t, testenv.Brokers[1:], func(t *testing.T, kind testenv.Kind) {
		w := workload{database: testenv.Postgres, broker: kind}
		compare(t, *rounds, perSecond, gormbox(w), publisherAlone(w), watermillDrain(w, true))
	})
}

func TestSlowPublisher(t *testing.T) {
	w, small := workload{database: testenv.Postgres, delay: 2 * time.Millisecond}, outbox.RelayConfig{Concurrency: 8}
	t.Run("defaults", func(t *testing.T) { compare(t, *rounds, perSecond, gormbox(w), watermillDrain(w, true)) })
	t.Run("concurrency 8", func(t *testing.T) {
		compare(t, *rounds, perSecond, drain("three forwarders", w, 3, small), drain("one forwarder", w, 1, small))
	})
}

func TestOneKey(t *testing.T) {
	for name, w := range map[string]workload{
		"Postgres to nowhere":  {database: testenv.Postgres, events: 50_000},
		"MySQL to nowhere":     {database: testenv.MySQL, events: 50_000},
		"Postgres to RabbitMQ": {database: testenv.Postgres, events: 8000, broker: testenv.RabbitMQ},
	} {
		w.keys = 1
		t.Run(name, func(t *testing.T) { compare(t, *rounds, perSecond, gormbox(w), watermillDrain(w, true)) })
	}
}

// TestVariations never analyses its tables, as no scenario of gormbox does.
func TestVariations(t *testing.T) {
	each(t, testenv.Databases, func(t *testing.T, kind testenv.Kind) {
		variant := func(name string, w workload, retention time.Duration) contender {
			w.database = kind
			return drain(name, w, 1, outbox.RelayConfig{Retention: retention})
		}
		compare(t, 1, perSecond,
			variant("256 bytes", workload{}, 0),
			variant("64 bytes", workload{size: 64}, 0),
			variant("16 KiB", workload{size: 16 << 10, events: 10_000}, 0),
			variant("skewed keys", workload{skewed: true}, 0),
			variant("ten keys", workload{keys: 10}, 0),
			variant("every key once", workload{keys: 1 << 30}, 0),
			variant("retention on", workload{}, time.Hour))
	})
}
