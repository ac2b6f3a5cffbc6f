package kafka_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/kafka"
)

var errEnough = errors.New("enough")

func addresses(t *testing.T) []string {
	return []string{strings.TrimPrefix(testenv.URL(t, testenv.Kafka), "kafka://")}
}

func reader(t *testing.T, config stock.SubscriberConfig) intake.Reader {
	if config.Brokers == nil {
		config.Brokers = addresses(t)
	}
	source, err := kafka.NewSource(config, nil)
	require.NoError(t, err)
	return source.(intake.Source).Reader
}

// produce writes records to partition zero of a new topic.
func produce(t *testing.T, records ...*sarama.ProducerMessage) string {
	settings, topic := sarama.NewConfig(), testenv.Name("topic")
	settings.Producer.Return.Successes, settings.Producer.Partitioner = true, sarama.NewManualPartitioner
	settings.Net.MaxOpenRequests, settings.Producer.Idempotent, settings.Producer.RequiredAcks = 1, true, sarama.WaitForAll
	settings.Producer.Retry.Max, settings.Metadata.Retry.Max = 50, 50
	producer, err := sarama.NewSyncProducer(addresses(t), settings)
	require.NoError(t, err)
	defer producer.Close()
	for _, record := range records {
		record.Topic = topic
		_, _, err := producer.SendMessage(record)
		require.NoError(t, err)
	}
	return topic
}

func record(key, value string, headers ...string) *sarama.ProducerMessage {
	r := &sarama.ProducerMessage{Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value)}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, sarama.RecordHeader{Key: []byte(headers[i]), Value: []byte(headers[i+1])})
	}
	return r
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// readFirst returns a topic's first n messages, or more.
func readFirst(t *testing.T, config stock.SubscriberConfig, topic string, n int) (got []*message.Message) {
	err := reader(t, config).Read(patient(t), testenv.Name("group"), topic, func(_ context.Context, batch []*message.Message) error {
		got = append(got, batch...)
		if len(got) >= n {
			return errEnough
		}
		return nil
	})
	require.ErrorIs(t, err, errEnough)
	return got
}

type pickyUnmarshaler struct{ kafka.Unmarshaler }

func (p pickyUnmarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if string(record.Value) == "secret" {
		return nil, errors.New("cannot read secret")
	}
	return p.Unmarshaler.Unmarshal(record)
}

func TestForeignRecords(t *testing.T) {
	t.Parallel()
	topic := produce(t,
		record("key", "{}", "_watermill_message_uuid", "ours", "id", "other", "aggregate_id", "7", kafka.DebeziumMetadata, `{"tenant":"a"}`),
		record("key", "{}", "id", "router"),
		record("", "{}", "id", "other", "ce_id", "cloud"),
		record("key", "secret", "id", "unreadable"),
	)
	stored := intake.ToStored(topic, readFirst(t, stock.SubscriberConfig{}, topic, 4))
	for i, want := range [][2]string{{"ours", "7"}, {"router", "key"}, {"cloud", ""}} {
		require.Equal(t, want, [2]string{stored[i].ID, stored[i].Key.ID})
	}
	require.Equal(t, "a", stored[0].Metadata["tenant"])

	stored = intake.ToStored(topic, readFirst(t, stock.SubscriberConfig{Unmarshaler: pickyUnmarshaler{}}, topic, 4))
	dead, err := intake.FromStored(stored[3])
	require.ErrorContains(t, err, "cannot unmarshal offset 3 of partition 0")
	require.NotContains(t, err.Error(), "secret")
	require.Equal(t, "secret", string(dead.Payload))
}

func TestAbortedRecordsAreNotRead(t *testing.T) {
	t.Parallel()
	brokers := []string{strings.TrimPrefix(testenv.Private(t, testenv.Kafka).URL, "kafka://")}
	admin, err := sarama.NewClusterAdmin(brokers, nil)
	require.NoError(t, err)
	defer admin.Close()
	topic, settings := "orders", sarama.NewConfig()
	for name, partitions := range map[string]int32{"__transaction_state": 50, topic: 1} { // Kafka would want three brokers for the first.
		require.NoError(t, admin.CreateTopic(name, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1}, false))
	}
	settings.Producer.Return.Successes, settings.Producer.Partitioner = true, sarama.NewManualPartitioner
	settings.Net.MaxOpenRequests, settings.Producer.Idempotent, settings.Producer.RequiredAcks = 1, true, sarama.WaitForAll
	settings.Producer.Transaction.ID = topic
	producer, err := sarama.NewSyncProducer(brokers, settings)
	require.NoError(t, err)
	defer producer.Close()
	for i, end := range []func() error{producer.AbortTxn, producer.CommitTxn} {
		require.NoError(t, producer.BeginTxn())
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(strconv.Itoa(i))})
		require.NoError(t, err)
		require.NoError(t, end())
	}
	require.Equal(t, "1", string(readFirst(t, stock.SubscriberConfig{Brokers: brokers}, topic, 1)[0].Payload))
}

func TestRebalanceInterruptsABlockedStore(t *testing.T) {
	t.Parallel()
	topic, group := produce(t, record("key", "1")), testenv.Name("group")
	calls, r := make(chan context.Context, 16), reader(t, stock.SubscriberConfig{})
	join := func(topic string) {
		testenv.Background(t, func(ctx context.Context) error {
			err := r.Read(ctx, group, topic, func(ctx context.Context, _ []*message.Message) error {
				calls <- ctx
				<-ctx.Done()
				return ctx.Err()
			})
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
	}
	join(testenv.Name("missing")) // It holds up no other topic.
	join(topic)
	testenv.Eventually(t, "Store is called", func() bool { return len(calls) > 0 })
	blocked := <-calls
	join(topic)
	testenv.Eventually(t, "the record comes again", func() bool { return len(calls) > 0 })
	require.Error(t, blocked.Err())
}

type countingInterceptor struct{ bytes atomic.Int64 }

func (c *countingInterceptor) OnConsume(record *sarama.ConsumerMessage) {
	c.bytes.Add(int64(len(record.Value)))
}

func TestBlockedStoreBoundsMemoryAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	records, value := make([]*sarama.ProducerMessage, 80), strings.Repeat("x", 512<<10)
	for i := range records {
		records[i] = record("key", value, "id", strconv.Itoa(i))
	}
	topic, settings, fetched := produce(t, records...), kafka.DefaultSaramaConfig(), &countingInterceptor{}
	settings.Consumer.Interceptors = []sarama.ConsumerInterceptor{fetched}
	settings.Consumer.Group.Session.Timeout, settings.Consumer.Fetch.Default, settings.Consumer.Fetch.Max = 6*time.Second, 1000, 1000
	var got []*message.Message
	var held int64
	err := reader(t, stock.SubscriberConfig{OverwriteSaramaConfig: settings}).Read(patient(t), testenv.Name("group"), topic,
		func(ctx context.Context, batch []*message.Message) error {
			if got == nil {
				time.Sleep(7 * time.Second)
				held = fetched.bytes.Load()
			}
			got = append(got, batch...)
			if ctx.Err() != nil || len(got) >= len(records) {
				return errEnough
			}
			return nil
		})
	require.ErrorIs(t, err, errEnough)
	require.Less(t, held, int64(20<<20))
	for i, msg := range got {
		require.Equal(t, strconv.Itoa(i), msg.UUID)
	}
}

func TestRefusals(t *testing.T) {
	err := reader(t, stock.SubscriberConfig{ConsumerGroup: "mail"}).Read(patient(t), "books", "orders", nil)
	require.True(t, outbox.IsPermanent(err), err)
	err = reader(t, stock.SubscriberConfig{}).Read(patient(t), "books", "not a topic!", nil)
	require.True(t, outbox.IsPermanent(err), err)
}
