package rabbitmq_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/rabbitmq"
)

func open(t *testing.T, config amqp.Config, options ...rabbitmq.Option) *rabbitmq.Publisher {
	publisher, err := rabbitmq.NewPublisher(config, nil, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, publisher.Close()) })
	return publisher
}

func admin(t *testing.T) *amqp091.Channel {
	connection, err := amqp091.Dial(testenv.URL(t, testenv.RabbitMQ))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	require.NoError(t, err)
	return channel
}

func msg() *message.Message { return message.NewMessage(watermill.NewUUID(), []byte("same")) }

func TestWatermillSuite(t *testing.T) {
	url := testenv.URL(t, testenv.RabbitMQ)
	pair := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
		config := amqp.NewDurablePubSubConfig(url, amqp.GenerateQueueNameTopicNameWithSuffix(group))
		config.Consume.Qos.PrefetchCount = 1
		subscriber, err := amqp.NewSubscriber(config, watermill.NopLogger{})
		require.NoError(t, err)
		// The suite publishes to topics that nobody reads.
		return open(t, config, rabbitmq.DropUnroutable()), subscriber
	}
	tests.TestPubSub(t, tests.Features{ConsumerGroups: true, GuaranteedOrder: true, GuaranteedOrderWithSingleSubscriber: true, Persistent: true, ForceShort: true},
		func(t *testing.T) (message.Publisher, message.Subscriber) { return pair(t, "test") }, pair)
}

func TestOnlyUnroutableMessagesFail(t *testing.T) {
	config, topic, ch := amqp.NewDurablePubSubConfig(testenv.URL(t, testenv.RabbitMQ), nil), testenv.Name("exchange"), admin(t)
	config.Exchange.Type = "headers"
	publisher := open(t, config)
	require.ErrorContains(t, publisher.Publish(topic, msg()), `bind a queue to the exchange "`+topic+`"`)
	require.NoError(t, open(t, config, rabbitmq.DropUnroutable()).Publish(topic, msg()))

	_, err := ch.QueueDeclare(topic, true, false, false, false, nil)
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind(topic, "", topic, false, amqp091.Table{"bound": "true"}))
	var calls sync.WaitGroup
	for i := range 1000 {
		calls.Go(func() {
			m := msg()
			m.Metadata["bound"] = strconv.FormatBool(i%2 == 0)
			if err := publisher.Publish(topic, m); i%2 == 0 {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, rabbitmq.ErrUnroutable)
			}
		})
	}
	calls.Wait()
	queued, err := ch.QueueDelete(topic, false, false, false)
	require.NoError(t, err)
	require.Equal(t, 500, queued)
}

func TestQueuesAreDeclared(t *testing.T) {
	publisher, topic, ch := open(t, amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))), testenv.Name("queue"), admin(t)
	require.NoError(t, publisher.Publish(topic, msg(), msg()))
	queued, err := ch.QueueDelete(topic, false, false, false)
	require.NoError(t, err)
	require.Equal(t, 2, queued)
	require.ErrorIs(t, publisher.Publish(topic, msg()), rabbitmq.ErrUnroutable)
	require.NoError(t, publisher.Publish(topic, msg()))

	full := testenv.Name("full")
	_, err = ch.QueueDeclare(full, true, false, false, false, amqp091.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(full, msg()))
	require.ErrorContains(t, publisher.Publish(full, msg()), "may be full")

	fleeting := testenv.Name("fleeting")
	_, err = ch.QueueDeclare(fleeting, true, true, false, false, nil)
	require.NoError(t, err)
	require.ErrorContains(t, publisher.Publish(fleeting, msg()), "auto_delete")
}

func TestMessagesThatAMQPCannotCarry(t *testing.T) {
	publisher, topic := open(t, amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))), testenv.Name("queue")
	for name, value := range map[string]string{"CC": "x", "BCC": "x", strings.Repeat("n", 256): "x", "large": strings.Repeat("v", 200_000)} {
		m := msg()
		m.Metadata[name] = value
		require.True(t, outbox.IsPermanent(publisher.Publish(topic, m)), name)
	}
	require.True(t, outbox.IsPermanent(publisher.Publish(strings.Repeat("t", 256), msg())))
	require.NoError(t, publisher.Publish(topic, msg()))
}

func TestTimeoutAndReconnect(t *testing.T) {
	proxy, topic := testenv.NewProxy(t, testenv.URL(t, testenv.RabbitMQ)), testenv.Name("queue")
	config := amqp.NewDurableQueueConfig(proxy.URL)
	uri, err := amqp091.ParseURI(proxy.URL)
	require.NoError(t, err)
	config.Connection.AmqpConfig = &amqp091.Config{SASL: []amqp091.Authentication{uri.PlainAuth()}}
	publisher := open(t, config)
	require.NoError(t, publisher.Publish(topic, msg()))

	proxy.Stall.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	err = publisher.Publish(topic, message.NewMessageWithContext(ctx, "stalled", nil))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, outbox.IsUnavailable(err))

	proxy.Cut()
	proxy.Stall.Store(false)
	testenv.Eventually(t, "it has reconnected", func() bool { return publisher.Publish(topic, msg()) == nil })
	proxy.Stall.Store(true)
	require.NoError(t, publisher.Close())
	require.ErrorContains(t, publisher.Publish(topic, msg()), "closed")
}

func TestUnsafeConfigsAreRefused(t *testing.T) {
	for want, config := range map[string]amqp.Config{
		"Queue.Durable":    amqp.NewNonDurableQueueConfig("amqp://localhost"),
		"Exchange.Durable": amqp.NewDurableTopicConfig("amqp://localhost", "events", "queue"),
		"AmqpURI":          amqp.NewDurableQueueConfig("amqp://user:hunter2%@localhost"),
	} {
		_, err := rabbitmq.NewPublisher(config, nil)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestQueueArgumentsThatDropMessages(t *testing.T) {
	config := amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))
	for want, arguments := range map[string]amqp091.Table{
		"x-max-length ":      {"x-max-length": 10},
		"x-max-length-bytes": {"x-max-length-bytes": 1000, "x-overflow": "drop-head"},
		"x-message-ttl":      {"x-message-ttl": 1000},
		"x-expires":          {"x-expires": 1000, "x-dead-letter-exchange": "dead"},
		"x-delivery-limit":   {"x-queue-type": "quorum", "x-delivery-limit": 3},
	} {
		config.Queue.Arguments = arguments
		_, err := rabbitmq.NewPublisher(config, nil)
		require.ErrorContains(t, err, want)
		require.NoError(t, open(t, config, rabbitmq.AllowDrops()).Publish(testenv.Name("queue"), msg()))
	}
	for _, arguments := range []amqp091.Table{
		{"x-max-length": 10, "x-overflow": "reject-publish"},
		{"x-message-ttl": 1000, "x-dead-letter-exchange": "dead"},
		{"x-queue-type": "quorum", "x-delivery-limit": -1},
	} {
		config.Queue.Arguments = arguments
		require.NoError(t, open(t, config).Publish(testenv.Name("queue"), msg()))
	}
}
