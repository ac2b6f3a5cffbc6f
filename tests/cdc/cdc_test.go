//go:build cdc

package cdc

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/kafka"
)

func call(method, url string, body []byte) (int, string) {
	request, _ := http.NewRequest(method, url, bytes.NewReader(body)) // The URL is well formed.
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // A short answer fails the test anyway.
	return response.StatusCode, string(answer)
}

// records returns a sink of a topic's records. Their keys, partitions and arrival times are extra metadata.
func records(t *testing.T, kafkaURL, topic string) *testenv.Sink {
	subscriber, err := stock.NewSubscriber(stock.SubscriberConfig{
		Brokers: []string{strings.TrimPrefix(kafkaURL, "kafka://")}, Unmarshaler: revealing{}, OverwriteSaramaConfig: fromTheStart(),
	}, nil)
	require.NoError(t, err)
	return testenv.Consume(t, subscriber, topic)
}

func fromTheStart() *sarama.Config {
	settings := stock.DefaultSaramaSubscriberConfig()
	settings.Consumer.Offsets.Initial, settings.Metadata.Retry.Backoff = sarama.OffsetOldest, 200*time.Millisecond
	return settings
}

type revealing struct{}

func (revealing) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	msg, err := kafka.Unmarshaler{}.Unmarshal(record)
	if err == nil {
		msg.Metadata["key"] = string(record.Key)
		if len(record.Key) > 0 {
			msg.Metadata["partition"] = strconv.Itoa(int(record.Partition))
		}
	}
	return msg, err
}

func TestDebezium(t *testing.T) {
	kafkaURL := testenv.URL(t, testenv.Kafka)
	connect, gormbox := testenv.Connect(t, kafkaURL), testenv.Build(t, "cmd/gormbox")
	testenv.Eventually(t, "Kafka Connect answers", func() bool {
		status, _ := call(http.MethodGet, connect+"/health", nil)
		return status == http.StatusOK
	})
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			d, name := testenv.NewDatabase(t, kind), testenv.Name("connector")
			config, err := exec.Command(gormbox, "debezium", "--database", d.URL, "--broker", kafkaURL, "--connector", name).Output()
			require.NoError(t, err)
			switchOver(t, d, kafkaURL, func() {
				status, answer := call(http.MethodPost, connect+"/connectors", config)
				require.Equal(t, http.StatusCreated, status, answer)
				t.Cleanup(func() {
					_, state := call(http.MethodGet, connect+"/connectors/"+name+"/status", nil)
					call(http.MethodDelete, connect+"/connectors/"+name, nil)
					if kind == testenv.Postgres {
						dropSlot(t, d, name)
					}
					require.NotContains(t, state, "FAILED")
				})
			})
		})
	}
}

func dropSlot(t *testing.T, d testenv.Database, name string) {
	db := d.Open(t)
	testenv.Eventually(t, "the slot is dropped", func() bool {
		_, err := db.Exec("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)
		return err == nil
	})
	_, err := db.Exec("DROP PUBLICATION IF EXISTS " + name)
	require.NoError(t, err)
}

// samples are events that either way must deliver alike.
func samples(topic string) []outbox.Message {
	messages := testenv.To(topic, testenv.Event("Größe 🦆", "\x00\xff"), testenv.Event("2", `{"b":9007199254740993, "a":1}`), testenv.Event("3", ""), testenv.Event("", "keyless"))
	for i := range messages {
		messages[i].ID = "018f3a5e-7c1d-7b2a-9f00-00000000000" + strconv.Itoa(i)
		messages[i].OccurredAt = time.Date(2027, 1, 2, 3, 4, 0, []int{123456000, 120000000, 0, 1000}[i], time.UTC)
	}
	messages[0].Metadata = map[string]string{"tenant": "é", "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
	return messages
}

// switchOver follows docs/cdc.md, and compares the two ways on the way.
func switchOver(t *testing.T, d testenv.Database, kafkaURL string, register func()) {
	ctx, polled, topic, sampleTopic := t.Context(), d.Outbox(t), testenv.Name("orders"), testenv.Name("samples")
	publisher, err := broker.NewPublisher(kafkaURL, nil)
	require.NoError(t, err)
	defer publisher.Close()
	sink, sampled := records(t, kafkaURL, topic), records(t, kafkaURL, sampleTopic)
	stopForwarder := testenv.Forward(t, polled, publisher, watermilladapter.Config{})
	measure(t, "forwarder", polled, kafkaURL)
	messages, want := testenv.Grid(100, 20)
	require.NoError(t, polled.Put(ctx, slices.Concat(samples(sampleTopic), testenv.To(topic, messages[:1000]...))...))

	testenv.AwaitCount(t, polled, outbox.Pending, 0)
	stopForwarder()
	register()
	store, err := dialects.New(polled.DB, d.Dialect(), dialects.Config{CDC: true})
	require.NoError(t, err)
	captured, probeTopic := testenv.Outbox{Store: store, DB: polled.DB}, testenv.Name("probe")
	probes := records(t, kafkaURL, probeTopic)
	testenv.Eventually(t, "a probe has come through", func() bool {
		require.NoError(t, captured.Put(ctx, testenv.To(probeTopic, testenv.Event("probe", "x"))...))
		time.Sleep(200 * time.Millisecond)
		return len(probes.Messages()) > 0
	})

	undone, err := polled.DB.Begin()
	require.NoError(t, err)
	require.NoError(t, store.Insert(ctx, undone, testenv.To(topic, testenv.Event("1", "rolled back"))...))
	require.NoError(t, undone.Rollback())
	_, err = polled.DB.Exec("INSERT INTO outbox_events (event_type, payload) VALUES ('no topic', 'x')")
	require.NoError(t, err)
	_, err = polled.DB.Exec("DELETE FROM outbox_events")
	require.NoError(t, err)
	require.NoError(t, captured.Put(ctx, slices.Concat(samples(sampleTopic), testenv.To(topic, messages[1000:]...))...))
	sink.Await(t, len(messages))
	require.Equal(t, want, sink.Payloads())
	both := sampled.Await(t, 8)
	require.ElementsMatch(t, normalised(both[:4]), normalised(both[4:]))

	measure(t, "Debezium", captured, kafkaURL)
	testenv.AwaitCount(t, captured, outbox.Pending, 0)
	delayed := testenv.Event("1", "x")
	delayed.Delay = time.Minute
	require.ErrorContains(t, captured.Put(ctx, delayed), "Debezium cannot honour")
}

func normalised(messages []outbox.Message) []outbox.Message {
	for i := range messages {
		messages[i].Payload = append([]byte{}, messages[i].Payload...)
		delete(messages[i].Metadata, outbox.MetadataOccurredAt) // It is compared as a time: from MySQL it has no trailing zeros.
	}
	return messages
}

// measure reports the rate from the first write to the last arrival, and the latency at 100 events a second.
func measure(t *testing.T, way string, o testenv.Outbox, kafkaURL string) {
	const bulk, trickle = 30_000, 300
	topic, payload := testenv.Name("speed"), strings.Repeat("x", 256)
	latencies := make(chan time.Duration, bulk+trickle)
	sink := records(t, kafkaURL, topic)
	sink.Before = func(_ context.Context, m *outbox.Message) error {
		latencies <- time.Since(m.OccurredAt)
		return nil
	}
	start := time.Now()
	for range bulk / 500 {
		var batch []outbox.Message
		for key := range 500 {
			batch = append(batch, testenv.Event(strconv.Itoa(key), payload))
		}
		require.NoError(t, o.Put(t.Context(), testenv.To(topic, batch...)...))
	}
	sink.Await(t, bulk)
	rate := bulk / time.Since(start).Seconds()
	for range trickle {
		require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event("1", payload))...))
		time.Sleep(10 * time.Millisecond)
	}
	sink.Await(t, bulk+trickle)
	var all []time.Duration
	for range bulk + trickle {
		all = append(all, <-latencies)
	}
	slices.Sort(all[bulk:])
	t.Logf("%s: %.0f events/s, p50 %v, p99 %v", way, rate, all[bulk+trickle/2].Round(100*time.Microsecond), all[bulk+trickle*99/100].Round(100*time.Microsecond))
}
