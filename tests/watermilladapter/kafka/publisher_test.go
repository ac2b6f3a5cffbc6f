package kafka_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/kafka"
)

func TestBrokersSizeLimitSparesNeighbours(t *testing.T) {
	brokers, topic := []string{strings.TrimPrefix(testenv.URL(t, testenv.Kafka), "kafka://")}, testenv.Name("small")
	admin, err := sarama.NewClusterAdmin(brokers, nil)
	require.NoError(t, err)
	defer admin.Close()
	require.NoError(t, admin.CreateTopic(topic, &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: map[string]*string{"max.message.bytes": new("2000")},
	}, false))
	publisher, err := kafka.NewPublisher(stock.PublisherConfig{Brokers: brokers}, nil)
	require.NoError(t, err)
	testenv.Eventually(t, "the topic is ready", func() bool { return publisher.Publish(topic, message.NewMessage("first", nil)) == nil })

	var calls sync.WaitGroup
	for i := range 60 {
		calls.Go(func() {
			size := 500
			if i%20 == 0 {
				size = 3000
			}
			err := publisher.Publish(topic, message.NewMessage("id", make([]byte, size)))
			assert.Equal(t, size > 2000, outbox.IsPermanent(err), err)
			assert.True(t, size < 2000 || err != nil)
		})
	}
	calls.Wait()
	require.True(t, outbox.IsPermanent(publisher.Publish("not a topic!", message.NewMessage("id", nil))))
	require.NoError(t, publisher.Close())
	require.ErrorContains(t, publisher.Publish(topic, message.NewMessage("id", nil)), "publisher is closed")
}
