package broker_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	stocknats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// member is one subscriber of the group "books".
type member struct {
	message.Subscriber
	messages <-chan *message.Message
}

func join(t *testing.T, url, topic string) member {
	subscriber, err := broker.NewSubscriber(url, "books", nil)
	require.NoError(t, err)
	return subscribe(t, subscriber, topic)
}

func subscribe(t *testing.T, subscriber message.Subscriber, topic string) member {
	t.Cleanup(func() { _ = subscriber.Close() })
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	return member{subscriber, messages}
}

// expect returns the next message, which must have the ID. It must come before NATS would redeliver it.
func (m member) expect(t *testing.T, id string) *message.Message {
	t.Helper()
	start := time.Now()
	select {
	case msg := <-m.messages:
		require.Equal(t, id, msg.UUID)
		testenv.Within(t, 20*time.Second, start, "the message "+id)
		return msg
	case <-time.After(testenv.Patience):
		require.FailNow(t, "no message "+id)
		return nil
	}
}

func openPublisher(t *testing.T, url string) message.Publisher {
	publisher, err := broker.NewPublisher(url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, publisher.Close()) })
	return publisher
}

func publish(t *testing.T, url, topic string, ids ...string) {
	publisher := openPublisher(t, url)
	for _, id := range ids {
		require.NoError(t, publisher.Publish(topic, message.NewMessage(id, nil)))
	}
}

func amqpChannel(t *testing.T) *amqp091.Channel {
	connection, err := amqp091.Dial(testenv.URL(t, testenv.RabbitMQ))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	ch, err := connection.Channel()
	require.NoError(t, err)
	return ch
}

func TestQuorumQueuesRedeliverWithoutLimit(t *testing.T) {
	t.Parallel()
	url := testenv.URL(t, testenv.RabbitMQ) + "?queue_type=quorum"
	for _, declarer := range []string{"publisher", "subscriber"} {
		t.Run(declarer, func(t *testing.T) {
			topic := testenv.Name("topic")
			if declarer == "subscriber" {
				require.NoError(t, join(t, url, topic).Close())
			}
			publish(t, url, topic, "1", "2")
			first := join(t, url, topic)
			for range 30 {
				first.expect(t, "1").Nack()
			}
			first.expect(t, "1")
			require.NoError(t, first.Close())
			second := join(t, url, topic)
			msg := second.expect(t, "1")
			deliveries, err := strconv.Atoi(msg.Metadata["x-delivery-count"])
			require.NoError(t, err)
			require.Greater(t, deliveries, 30)
			msg.Ack()
			second.expect(t, "2").Ack()
		})
	}
}

func TestQueuesWithOtherArgumentsKeepWorking(t *testing.T) {
	t.Parallel()
	for _, exchange := range []string{"", testenv.Name("exchange")} {
		topic := testenv.Name("topic")
		url, queue := testenv.URL(t, testenv.RabbitMQ)+"?queue_type=quorum", topic
		if exchange != "" {
			url, queue = url+"&exchange="+exchange, topic+"_books"
		}
		_, err := amqpChannel(t).QueueDeclare(queue, true, false, false, false, amqp091.Table{"x-queue-type": "quorum"})
		require.NoError(t, err)
		m := join(t, url, topic)
		publish(t, url, topic, "1")
		m.expect(t, "1").Nack()
		m.expect(t, "1").Ack()
	}
}

func TestDeadLetteredMessageArrivesWithAllItsHeaders(t *testing.T) {
	t.Parallel()
	ch, topic, delay := amqpChannel(t), testenv.Name("topic"), testenv.Name("delay")
	m := join(t, testenv.URL(t, testenv.RabbitMQ), topic)
	_, err := ch.QueueDeclare(delay, true, false, false, false, amqp091.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": topic})
	require.NoError(t, err)
	require.NoError(t, ch.Publish("", delay, false, false, amqp091.Publishing{Headers: amqp091.Table{
		"_watermill_message_uuid": "1", "flag": true, "bytes": []byte("x"), "time": time.Unix(0, 0), "list": []any{1, "a"}, "none": nil,
	}}))
	msg := m.expect(t, "1")
	require.Subset(t, msg.Metadata, map[string]string{"flag": "true", "bytes": "x", "time": "1970-01-01T00:00:00Z", "list": `[1,"a"]`, "none": ""})
	require.Contains(t, msg.Metadata["x-death"], `"reason":"expired"`)
}

func TestNATSGroupKeepsItsPlace(t *testing.T) {
	t.Parallel()
	url, topic := testenv.URL(t, testenv.NATS), testenv.Name("topic")
	publish(t, url, topic, "1", "2", "3")
	first := join(t, url, topic)
	first.expect(t, "1").Ack()
	first.expect(t, "2").Nack()
	first.expect(t, "2")
	second := join(t, url, topic)
	require.NoError(t, first.Close())
	second.expect(t, "2").Ack()
	second.expect(t, "3").Ack()
	require.NoError(t, second.Close())
	publish(t, url, topic, "4")
	join(t, url, topic).expect(t, "4").Ack()
}

func TestNATSGroupSharesAConsumerThatWatermillMade(t *testing.T) {
	t.Parallel()
	url, topic := testenv.URL(t, testenv.NATS), testenv.Name("topic")
	publish(t, url, topic, "1", "2")
	stock, err := stocknats.NewSubscriber(stocknats.SubscriberConfig{URL: url, QueueGroupPrefix: "books", JetStream: stocknats.JetStreamConfig{
		DurablePrefix: "books_" + topic, SubscribeOptions: []natsgo.SubOpt{natsgo.DeliverAll(), natsgo.ManualAck(), natsgo.MaxAckPending(1)},
	}}, watermill.NopLogger{})
	require.NoError(t, err)
	old := subscribe(t, stock, topic)
	old.expect(t, "1").Ack()
	held := old.expect(t, "2")
	m := join(t, url, topic)
	for held.Nack(); ; {
		select {
		case held = <-old.messages:
			held.Nack()
			continue
		case held = <-m.messages:
		case <-time.After(testenv.Patience):
			require.FailNow(t, "the message has not come again")
		}
		break
	}
	require.Equal(t, "2", held.UUID)
	held.Ack()

	require.NoError(t, old.Close()) // It deletes the consumer.
	m.expect(t, "1").Ack()
	m.expect(t, "2").Ack()
}

func TestLongNATSStreamsAreReplicated(t *testing.T) {
	t.Parallel()
	for name, cluster := range map[string]struct {
		version string
		size    int
	}{
		"one": {testenv.CurrentNATS, 1}, "two": {testenv.CurrentNATS, 2}, "three": {testenv.CurrentNATS, 3},
		"one of the oldest": {testenv.OldestNATS, 1}, "three of the oldest": {testenv.OldestNATS, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testenv.NATSCluster(t, cluster.version, cluster.size, "")
			publisher := openPublisher(t, url)
			send := func(topic string) {
				testenv.Eventually(t, "the stream has a leader", func() bool { return publisher.Publish(topic, message.NewMessage("1", nil)) == nil })
			}
			send("published")
			m := join(t, url, "subscribed")
			send("subscribed")
			m.expect(t, "1").Ack()
			for _, stream := range []string{"published", "subscribed"} {
				info, err := testenv.JetStream(t, url).StreamInfo(stream)
				require.NoError(t, err)
				require.Equal(t, cluster.size, info.Config.Replicas, stream)
			}

			var starts sync.WaitGroup
			for range 4 {
				subscriber, err := broker.NewSubscriber(url, "books", nil)
				require.NoError(t, err)
				defer subscriber.Close()
				starts.Go(func() {
					_, err := subscriber.Subscribe(t.Context(), "at_once")
					assert.NoError(t, err)
				})
			}
			starts.Wait()
		})
	}
}
