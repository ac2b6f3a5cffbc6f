package testenv

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// RefusedSize is the size of a payload that a [RefusingTopic] does not take, though every client sends it.
const RefusedSize = 4096

// RefusingTopic makes a topic at which the broker itself refuses events of [RefusedSize].
func RefusingTopic(tb testing.TB, kind Kind, url string) string {
	tb.Helper()
	topic := Name("refusing")
	switch kind {
	case RabbitMQ:
		connection, err := amqp091.Dial(url)
		require.NoError(tb, err)
		defer connection.Close()
		channel, err := connection.Channel()
		require.NoError(tb, err)
		_, err = channel.QueueDeclare(topic, true, false, false, false, amqp091.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
		require.NoError(tb, err)
	case Kafka:
		admin, err := sarama.NewClusterAdmin([]string{strings.TrimPrefix(url, "kafka://")}, nil)
		require.NoError(tb, err)
		defer admin.Close()
		limit := map[string]*string{"max.message.bytes": new(strconv.Itoa(RefusedSize / 2))}
		require.NoError(tb, admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: limit}, false))
	case NATS:
		_, err := JetStream(tb, url).AddStream(&nats.StreamConfig{Name: topic, MaxMsgSize: RefusedSize / 2})
		require.NoError(tb, err)
	default:
		require.NoError(tb, onRedis(tb.Context(), url, "SET", topic, "not a stream"))
	}
	return topic
}

// SetRefusing has a broker take no more events, or ends that. RabbitMQ and Redis run out of memory,
// and Kafka and NATS find every event of the topic too large.
func (s *Server) SetRefusing(tb testing.TB, topic string, refusing bool) {
	tb.Helper()
	choose := func(whenRefusing, otherwise string) string {
		return map[bool]string{true: whenRefusing, false: otherwise}[refusing]
	}
	// The server may be coming back from a restart.
	Eventually(tb, "the broker takes its new limit", func() bool {
		switch s.kind {
		case RabbitMQ:
			return s.Control(tb.Context(), "set_vm_memory_high_watermark", choose("0.000001", "0.6")) == nil
		case Kafka:
			return limitKafkaTopic(s.URL, topic, choose("1", "1048588")) == nil
		case NATS:
			return limitNATSStream(JetStream(tb, s.URL), topic, refusing) == nil
		default:
			return onRedis(tb.Context(), s.URL, "CONFIG", "SET", "maxmemory", choose("1", "0")) == nil
		}
	})
}

func limitKafkaTopic(url, topic, bytes string) error {
	admin, err := sarama.NewClusterAdmin([]string{strings.TrimPrefix(url, "kafka://")}, nil)
	if err != nil {
		return err
	}
	defer admin.Close()
	return admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{
		"max.message.bytes": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &bytes},
	}, false)
}

func limitNATSStream(js nats.JetStreamContext, stream string, refusing bool) error {
	info, err := js.StreamInfo(stream)
	if err != nil {
		return err
	}
	// A lower limit on its length would remove the messages that it holds.
	info.Config.MaxMsgSize = map[bool]int32{true: 1, false: -1}[refusing]
	_, err = js.UpdateStream(&info.Config)
	return err
}

func onRedis(ctx context.Context, url string, command ...any) error {
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://")})
	defer client.Close()
	return client.Do(ctx, command...).Err()
}
