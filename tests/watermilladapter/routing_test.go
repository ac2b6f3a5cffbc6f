package watermilladapter_test

import (
	"errors"
	"testing"
	"time"

	stockkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// topicLog is a publisher that notes its calls.
type topicLog struct {
	topics   []string
	closes   int
	closeErr error
}

func (l *topicLog) Publish(topic string, _ ...*message.Message) error {
	l.topics = append(l.topics, topic)
	return nil
}

func (l *topicLog) Close() error {
	l.closes++
	return l.closeErr
}

// incomparable is a publisher that == panics on.
type incomparable struct {
	message.Publisher
	_ []int
}

func routing(t *testing.T, routes watermilladapter.Routes) *watermilladapter.RoutingPublisher {
	publisher, err := watermilladapter.NewRoutingPublisher(routes)
	require.NoError(t, err)
	return publisher
}

func TestTheClosestRouteWins(t *testing.T) {
	named, short, long, rest := &topicLog{closeErr: errors.New("stuck")}, &topicLog{}, &topicLog{}, &topicLog{}
	publisher := routing(t, watermilladapter.Routes{
		"orders": named, "billing.eu.vat": named, "*": rest,
		"billing.*": incomparable{Publisher: short}, "billing.eu.*": incomparable{Publisher: long},
	})
	for _, topic := range []string{"orders", "orders2", "billing", "billing.us", "billing.eu.paid", "billing.eu.vat"} {
		require.NoError(t, publisher.Publish(topic))
	}
	require.ErrorIs(t, publisher.Close(), named.closeErr)
	require.ErrorIs(t, publisher.Close(), named.closeErr)
	for log, want := range map[*topicLog][]string{
		named: {"orders", "billing.eu.vat"}, short: {"billing.us"}, long: {"billing.eu.paid"}, rest: {"orders2", "billing"},
	} {
		require.Equal(t, want, log.topics)
		require.Equal(t, 1, log.closes)
	}
}

func TestBadRoutesAreRefused(t *testing.T) {
	for _, topics := range []string{"", " orders", "*.paid", "a.*.b", "a.#", "a.>", "a,b", "a**"} {
		_, err := watermilladapter.NewRoutingPublisher(watermilladapter.Routes{topics: &topicLog{}})
		require.ErrorContains(t, err, "must be one topic's name", topics)
	}
	for _, routes := range []watermilladapter.Routes{nil, {"a": nil}, {"a": (*topicLog)(nil)}} {
		_, err := watermilladapter.NewRoutingPublisher(routes)
		require.Error(t, err)
	}
	inner := routing(t, watermilladapter.Routes{"a": &topicLog{}, "b": incomparable{Publisher: &stockkafka.Publisher{}}})
	_, err := watermilladapter.NewForwarder(testenv.NewDatabase(t, testenv.SQLite).Outbox(t),
		incomparable{Publisher: routing(t, watermilladapter.Routes{"*": inner})}, watermilladapter.Config{})
	require.ErrorContains(t, err, "TrustPublisher")
}

func TestTopicWithoutARouteIsHeld(t *testing.T) {
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "x")))
	testenv.Forward(t, o, routing(t, watermilladapter.Routes{"oders": &topicLog{}}), watermilladapter.Config{Relay: outbox.RelayConfig{MaxAttempts: 1}})
	var entry outbox.Entry
	testenv.Eventually(t, "it has failed for good, or twice", func() bool {
		entry, _ = o.Show(t.Context(), outbox.Filter{})
		return entry.State == outbox.Dead || entry.Attempts > 1
	})
	require.Equal(t, outbox.Held, entry.State)
	require.Contains(t, entry.LastError, `no route takes the topic "orders"`)
}

func TestOneBrokersOutageLeavesTheOtherAlone(t *testing.T) {
	for _, outage := range []string{"refuses", "hangs"} {
		t.Run(outage, func(t *testing.T) {
			o, proxy := testenv.NewDatabase(t, testenv.Postgres).Outbox(t), testenv.NewProxy(t, testenv.URL(t, testenv.RabbitMQ))
			broken, healthy, routes := testenv.Name("broken"), testenv.Name("healthy"), watermilladapter.Routes{}
			urls := map[string]string{broken: proxy.URL, healthy: testenv.URL(t, testenv.NATS)}
			for topic, url := range urls {
				publisher, err := broker.NewPublisher(url, nil)
				require.NoError(t, err)
				routes[topic] = publisher
			}
			publisher := routing(t, routes)
			t.Cleanup(func() { require.NoError(t, publisher.Close()) })
			testenv.Forward(t, o, publisher, watermilladapter.Config{Relay: outbox.RelayConfig{Retention: time.Hour, PublishTimeout: time.Hour}})
			put := func(topic string, keys int) {
				messages, _ := testenv.Grid(keys, 2)
				for i := range messages {
					messages[i].Key.Type = topic
				}
				require.NoError(t, o.Put(t.Context(), messages...))
			}
			put(broken, 1)
			testenv.AwaitCount(t, o, outbox.Delivered, 2)

			if outage == "hangs" {
				proxy.Stall.Store(true)
			} else {
				proxy.Refuse.Store(true)
				proxy.Cut()
			}
			put(broken, 3000)
			time.Sleep(time.Second) // The forwarder takes them up first.
			start := time.Now()
			put(healthy, 100)
			testenv.AwaitCount(t, o, outbox.Delivered, 2+200)
			testenv.Within(t, 15*time.Second, start, "the healthy topic")

			proxy.Stall.Store(false)
			proxy.Refuse.Store(false)
			proxy.Cut()
			testenv.AwaitCount(t, o, outbox.Delivered, 2+200+6000)
		})
	}
}
