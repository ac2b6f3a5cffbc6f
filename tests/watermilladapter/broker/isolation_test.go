package broker_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	stockkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	stocknats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/kafka"
	"github.com/gormbox/gormbox/watermilladapter/nats"
	"github.com/gormbox/gormbox/watermilladapter/rabbitmq"
	"github.com/gormbox/gormbox/watermilladapter/redis"
)

func anyMessage() *message.Message { return message.NewMessage(watermill.NewUUID(), []byte("x")) }

// closing takes a constructor's results, and closes the publisher with the test.
func closing(t *testing.T) func(message.Publisher, error) message.Publisher {
	return func(publisher message.Publisher, err error) message.Publisher {
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, publisher.Close()) })
		return publisher
	}
}

func redisClient(t *testing.T) *goredis.Client {
	options, err := goredis.ParseURL(testenv.URL(t, testenv.Redis))
	require.NoError(t, err)
	return goredis.NewClient(options)
}

func kafkaBrokers(t *testing.T) []string {
	return []string{strings.TrimPrefix(testenv.URL(t, testenv.Kafka), "kafka://")}
}

// marshalsTo is a marshaler of any broker, with fixed results.
type marshalsTo[T any] struct {
	value T
	err   error
}

func (m marshalsTo[T]) Marshal(string, *message.Message) (T, error) { return m.value, m.err }

var errEncoding = errors.New("cannot encode")

type failingAMQPMarshaler struct{ amqp.DefaultMarshaler }

func (failingAMQPMarshaler) Marshal(*message.Message) (amqp091.Publishing, error) {
	return amqp091.Publishing{}, errEncoding
}

// failingValue fails only when the client encodes it.
type failingValue struct{}

func (failingValue) Encode() ([]byte, error)        { return nil, errEncoding }
func (failingValue) MarshalBinary() ([]byte, error) { return nil, errEncoding }
func (failingValue) Length() int                    { return 1 }

func TestMarshalersErrorIsTheEventsOwn(t *testing.T) {
	t.Parallel()
	topic, config := testenv.Name("topic"), amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))
	config.Marshaler = failingAMQPMarshaler{}
	toKafka := func(record *sarama.ProducerMessage, err error) message.Publisher {
		return closing(t)(kafka.NewPublisher(stockkafka.PublisherConfig{Brokers: kafkaBrokers(t), Marshaler: marshalsTo[*sarama.ProducerMessage]{record, err}}, nil))
	}
	toRedis := func(values map[string]any, err error) message.Publisher {
		return closing(t)(redis.NewPublisher(redisstream.PublisherConfig{Client: redisClient(t), Marshaller: marshalsTo[map[string]any]{values, err}}, nil))
	}
	for name, publisher := range map[string]message.Publisher{
		"rabbitmq": closing(t)(rabbitmq.NewPublisher(config, nil)),
		"nats": closing(t)(nats.NewPublisher(
			stocknats.PublisherConfig{URL: testenv.URL(t, testenv.NATS), Marshaler: marshalsTo[*natsgo.Msg]{err: errEncoding}}, nil)),
		"kafka":       toKafka(nil, errEncoding),
		"kafka key":   toKafka(&sarama.ProducerMessage{Topic: topic, Key: failingValue{}}, nil),
		"kafka value": toKafka(&sarama.ProducerMessage{Topic: topic, Value: failingValue{}}, nil),
		"redis":       toRedis(nil, errEncoding),
		"redis value": toRedis(map[string]any{"payload": failingValue{}}, nil),
		"redis type":  toRedis(map[string]any{"payload": struct{}{}}, nil),
	} {
		err := publisher.Publish(topic, anyMessage())
		assert.ErrorContains(t, err, "marshal", name)
		assert.False(t, outbox.IsUnavailable(err), "%s: %v", name, err)
	}
}

// stallingTopology counts declarations, and does not finish that of the topic "hangs".
type stallingTopology struct {
	amqp.DefaultTopologyBuilder
	until        context.Context
	declarations atomic.Int64
}

func (s *stallingTopology) ExchangeDeclare(ch *amqp091.Channel, name string, config amqp.Config) error {
	if name == "hangs" {
		<-s.until.Done()
		return s.until.Err()
	}
	if !strings.HasPrefix(name, "amq.") {
		s.declarations.Add(1)
	}
	return s.DefaultTopologyBuilder.ExchangeDeclare(ch, name, config)
}

func TestRabbitMQsRefusalsSpareOtherTopics(t *testing.T) {
	t.Parallel()
	// With so few channels, topics share them.
	config, topology := amqp.NewDurablePubSubConfig(testenv.URL(t, testenv.RabbitMQ)+"?channel_max=8", nil), &stallingTopology{until: t.Context()}
	config.TopologyBuilder = topology
	publisher := closing(t)(rabbitmq.NewPublisher(config, nil, rabbitmq.DropUnroutable()))
	go publisher.Publish("hangs", anyMessage()) //nolint:errcheck // It ends with the test.
	healthy := []string{testenv.Name("a"), testenv.Name("b"), testenv.Name("c"), testenv.Name("d")}
	for _, topic := range healthy {
		require.NoError(t, publisher.Publish(topic, anyMessage()))
	}
	// Nobody may declare this exchange, and each message for it closes its channel.
	refuse := func() { assert.Error(t, publisher.Publish("amq.missing", anyMessage())) }
	refuse()
	var (
		traffic sync.WaitGroup
		done    atomic.Bool
	)
	for _, topic := range healthy {
		traffic.Go(func() {
			var err error
			for err == nil && !done.Load() {
				err = publisher.Publish(topic, anyMessage())
			}
			assert.NoError(t, err)
		})
	}
	for range 20 {
		refuse()
	}
	done.Store(true)
	traffic.Wait()
	require.EqualValues(t, len(healthy), topology.declarations.Load())
}

func TestMissingTopicDelaysNoOther(t *testing.T) {
	eachBroker(t, func(t *testing.T, kind testenv.Kind) {
		url, missing, known, fresh := testenv.URL(t, kind), testenv.Name("missing"), testenv.Name("known"), testenv.Name("fresh")
		for _, topic := range []string{known, fresh} { // This makes them.
			o := forwarded(t, url, outbox.RelayConfig{Retention: time.Hour})
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event("1", "x"))...))
			testenv.AwaitCount(t, o, outbox.Delivered, 1)
		}
		var publisher message.Publisher
		switch kind {
		case testenv.Kafka:
			settings := kafka.DefaultSaramaConfig()
			settings.Metadata.AllowAutoTopicCreation, settings.Metadata.Retry.Max, settings.Metadata.Retry.Backoff = false, 1, 4*time.Second
			publisher = closing(t)(kafka.NewPublisher(stockkafka.PublisherConfig{Brokers: kafkaBrokers(t), OverwriteSaramaConfig: settings}, nil))
		case testenv.NATS:
			publisher = closing(t)(nats.NewPublisher(stocknats.PublisherConfig{URL: url}, nil))
		case testenv.RabbitMQ:
			missing = "amq.missing"
			publisher = closing(t)(rabbitmq.NewPublisher(amqp.NewDurableQueueConfig(url), nil))
		default:
			client := redisClient(t)
			require.NoError(t, client.Set(t.Context(), missing, "not a stream", time.Minute).Err())
			publisher = closing(t)(redis.NewPublisher(redisstream.PublisherConfig{Client: client}, nil))
		}
		require.NoError(t, publisher.Publish(known, anyMessage()))
		var refused sync.WaitGroup
		defer refused.Wait()
		for range 1000 {
			refused.Go(func() { assert.Error(t, publisher.Publish(missing, anyMessage())) })
		}
		time.Sleep(300 * time.Millisecond) // Nothing tells when they are inside the client.
		for _, topic := range []string{known, fresh} {
			start := time.Now()
			require.NoError(t, publisher.Publish(topic, anyMessage()))
			testenv.Within(t, 2500*time.Millisecond, start, topic)
		}
	})
}
