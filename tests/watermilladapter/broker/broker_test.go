package broker_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func eachBroker(t *testing.T, test func(*testing.T, testenv.Kind)) {
	t.Parallel()
	for _, kind := range testenv.Brokers {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// forwarded returns an outbox whose events go to a broker.
func forwarded(t *testing.T, url string, config outbox.RelayConfig) testenv.Outbox {
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	publisher, err := broker.NewPublisher(url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, publisher.Close()) })
	testenv.Forward(t, o, publisher, watermilladapter.Config{Relay: config})
	return o
}

func consume(t *testing.T, url, topic string) *testenv.Sink {
	subscriber, err := broker.NewSubscriber(url, testenv.Name("group"), nil)
	require.NoError(t, err)
	return testenv.Consume(t, subscriber, topic)
}

func TestLongBrokerIsKilledInMidStream(t *testing.T) {
	eachBroker(t, func(t *testing.T, kind testenv.Kind) {
		server, outboxes := testenv.Private(t, kind), map[string]testenv.Outbox{}
		urls := map[string]string{"plain": server.URL}
		if kind == testenv.RabbitMQ {
			urls["quorum"] = server.URL + "?queue_type=quorum"
		}
		messages, want := testenv.Grid(50, 30)
		for topic, url := range urls {
			outboxes[topic] = forwarded(t, url, outbox.RelayConfig{Retention: time.Hour, MaxAttempts: 50, MaxBackoff: time.Second})
		}
		for i, chunk := range slices.Collect(slices.Chunk(messages, 500)) {
			for topic, o := range outboxes {
				if i == 1 {
					testenv.AwaitCount(t, o, outbox.Delivered, 500)
					time.Sleep(time.Second) // RabbitMQ forgets a quorum queue that is killed just after it was made.
				}
				require.NoError(t, o.Put(t.Context(), testenv.To(topic, chunk...)...))
				o.Wake()
			}
			if i == 1 {
				time.Sleep(10 * time.Millisecond)
				server.Kill()
			}
		}
		require.NoError(t, server.Restart(t.Context()))
		for topic, o := range outboxes {
			testenv.AwaitCount(t, o, outbox.Delivered, len(messages))
			sink := consume(t, urls[topic], topic)
			testenv.Eventually(t, "all have arrived", func() bool {
				return len(slices.Concat(slices.Collect(maps.Values(sink.Firsts()))...)) >= len(messages)
			})
			require.Equal(t, want, sink.Firsts())
		}
	})
}

func TestMain(m *testing.M) { os.Exit(testenv.TrustingServers(m.Run)) }

func TestTLSAndPasswords(t *testing.T) {
	eachBroker(t, func(t *testing.T, kind testenv.Kind) {
		url := testenv.SecureURL(t, kind)
		send := func(url string) (testenv.Outbox, string) {
			o, topic := forwarded(t, url, outbox.RelayConfig{Retention: time.Hour}), testenv.Name("topic")
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event("1", "x"))...))
			return o, topic
		}
		for _, login := range append([]string{""}, map[testenv.Kind][]string{testenv.Kafka: {"&sasl=scram-sha-256", "&sasl=SCRAM-SHA-512"}}[kind]...) {
			o, topic := send(url + login)
			testenv.AwaitCount(t, o, outbox.Delivered, 1)
			require.Len(t, consume(t, url+login, topic).Await(t, 1), 1)
		}
		for wrong, cause := range map[string]string{
			strings.Replace(url, "hunter", "hunted", 1):       "(?i)password|auth",
			strings.Replace(url, "127.0.0.1", "localhost", 1): "certificate",
		} {
			o, _ := send(wrong)
			var held outbox.Entry
			testenv.Eventually(t, "the event is held for the "+cause, func() bool {
				held, _ = o.Show(t.Context(), outbox.Filter{State: outbox.Held})
				return regexp.MustCompile(cause).MatchString(held.LastError)
			})
			require.NotContains(t, held.LastError, "hunte")
		}
	})
}

func TestEventsAndReplaysArriveExactly(t *testing.T) {
	eachBroker(t, func(t *testing.T, kind testenv.Kind) {
		url, topic := testenv.URL(t, kind), testenv.Name("topic")
		o := forwarded(t, url, outbox.RelayConfig{Retention: time.Hour})
		payloads := []string{"", "\x00\xff", `{"b":9007199254740993,"a":1}`}
		for _, payload := range payloads {
			m := testenv.Event("Größe 🦆", payload)
			m.Metadata = map[string]string{"Mixed-Case": "é: \"x\"", "empty": ""}
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, m)...))
		}
		testenv.AwaitCount(t, o, outbox.Delivered, 3)
		_, err := o.Replay(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		sink := consume(t, url, topic)
		require.Subset(t, sink.Await(t, 6)[0].Metadata, map[string]string{"Mixed-Case": "é: \"x\"", "empty": ""})
		require.Equal(t, map[string][]string{"Größe 🦆": slices.Repeat(payloads, 2)}, sink.Payloads())
		require.Equal(t, payloads, sink.Firsts()["Größe 🦆"])
	})
}

func TestOversizedEventIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	for kind, size := range map[testenv.Kind]int{testenv.RabbitMQ: 17 << 20, testenv.Kafka: 2 << 20, testenv.NATS: 2 << 20} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			url, topic := testenv.URL(t, kind), testenv.Name("topic")
			o := forwarded(t, url, outbox.RelayConfig{Retention: time.Hour})
			_, err := o.DB.Exec("INSERT INTO outbox_events (aggregate_id, event_type, topic, payload) VALUES ('large', 'x', ?, zeroblob(?))", topic, size)
			require.NoError(t, err)
			messages, _ := testenv.Grid(50, 4)
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, messages...)...))
			testenv.AwaitCount(t, o, outbox.Delivered, len(messages))
			testenv.AwaitCount(t, o, outbox.Dead, 1)
		})
	}
}

func TestExchangeInTheURL(t *testing.T) {
	url := " " + strings.Replace(testenv.URL(t, testenv.RabbitMQ), "amqp", "AMQP", 1) + "?exchange=" + testenv.Name("exchange") + "\n"
	sinks := []*testenv.Sink{consume(t, url, "orders"), consume(t, url, "orders")}
	require.NoError(t, forwarded(t, url, outbox.RelayConfig{}).Put(t.Context(), testenv.Event("1", "x")))
	for _, sink := range sinks {
		require.Len(t, sink.Await(t, 1), 1)
	}
}

func TestURLs(t *testing.T) {
	for _, url := range []string{
		"kafka://127.0.0.1:1, 127.0.0.1?tls=TRUE", "kafka://u:p%2F@127.0.0.1:1/?sasl=scram-sha-512", "nats://127.0.0.1:1,127.0.0.1:2?provision=false",
		"rediss://:p@ss@127.0.0.1:1/3?pool_size=5", "amqps://127.0.0.1:1/%2f?heartbeat=5&drop_unroutable=1",
	} {
		publisher, err := broker.NewPublisher(url, nil)
		require.NoError(t, err, url)
		require.NoError(t, publisher.Close())
	}
	for url, want := range map[string]string{
		"u:hunter2@host":                    "not of the form",
		"amqp://u:hunter2/x@host":           "percent-encode",
		"amqp://u:hunter2%zz@host":          "percent-encode",
		"redis://u:hunter2#1@host":          "percent-encode",
		"mqtt://u:hunter2@host":             `unknown scheme "mqtt"`,
		"amqp://u:hunter2@host?exchnage=x":  `unknown option "exchnage"`,
		"kafka://u:hunter2@host?tls=maybe":  "true or false",
		"kafka://u:hunter2@host?sasl=magic": "SASL mechanism",
		"redis://u:hunter2@a,b":             "one host",
	} {
		_, err := broker.NewPublisher(url, nil)
		require.ErrorContains(t, err, want, url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
