package rabbitmq_test

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/rabbitmq"
)

var errEnough = errors.New("enough")

func queueConfig(t *testing.T, kind string) amqp.Config {
	config := amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))
	if kind != "" {
		config.Queue.Arguments = amqp091.Table{"x-queue-type": kind}
	}
	return config
}

func reader(t *testing.T, config amqp.Config, logger watermill.LoggerAdapter) intake.Reader {
	source, err := rabbitmq.NewSource(config, logger)
	require.NoError(t, err)
	return source.(intake.Source).Reader
}

// peek reads until it has n messages, and leaves the last batch unacknowledged.
func peek(t *testing.T, r intake.Reader, group, topic string, n int) (got []*message.Message, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	err = r.Read(ctx, group, topic, func(_ context.Context, batch []*message.Message) error {
		got = append(got, batch...)
		if len(got) >= n {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return got, nil
	}
	return got, err
}

func mustPeek(t *testing.T, config amqp.Config, topic string, n int) []*message.Message {
	got, err := peek(t, reader(t, config, nil), "books", topic, n)
	require.NoError(t, err)
	return got
}

// fill publishes messages with the IDs from zero on, to a new topic.
func fill(t *testing.T, config amqp.Config, n, size int) string {
	topic, messages, payload := testenv.Name("topic"), make([]*message.Message, n), make([]byte, size)
	for i := range messages {
		messages[i] = message.NewMessage(strconv.Itoa(i), payload)
	}
	require.NoError(t, open(t, config).Publish(topic, messages...))
	ch := admin(t)
	t.Cleanup(func() { _, _ = ch.QueueDelete(topic, false, false, false) })
	return topic
}

func requireInOrder(t *testing.T, messages []*message.Message) {
	for i, msg := range messages {
		require.Equal(t, strconv.Itoa(i), msg.UUID)
	}
}

// eachQueueType runs a test on both kinds at once, since it mostly waits.
func eachQueueType(t *testing.T, test func(*testing.T, amqp.Config)) {
	t.Parallel()
	var running sync.WaitGroup
	for _, kind := range []string{"classic", "quorum"} {
		running.Go(func() { t.Run(kind, func(t *testing.T) { test(t, queueConfig(t, kind)) }) })
	}
	running.Wait()
}

// freezable is a socket whose process can stop: it neither reads, writes nor closes.
type freezable struct {
	net.Conn
	stopped *sync.RWMutex
	read    *atomic.Int64
}

func (f freezable) wait() {
	f.stopped.RLock()
	defer f.stopped.RUnlock()
}

func (f freezable) Read(data []byte) (int, error) {
	f.wait()
	n, err := f.Conn.Read(data)
	f.read.Add(int64(n))
	return n, err
}

func (f freezable) Write(data []byte) (int, error) {
	f.wait()
	return f.Conn.Write(data)
}

func (f freezable) Close() error {
	f.wait()
	return f.Conn.Close()
}

func throughFreezable(config amqp.Config) (amqp.Config, freezable) {
	shared := freezable{stopped: &sync.RWMutex{}, read: &atomic.Int64{}}
	config.Connection.AmqpConfig = &amqp091.Config{Dial: func(network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return freezable{conn, shared.stopped, shared.read}, err
	}}
	return config, shared
}

func TestFrozenReaderLosesItsPlace(t *testing.T) {
	eachQueueType(t, func(t *testing.T, config amqp.Config) {
		const count = 600 // The broker is still writing when the reader stops.
		topic, frozen := fill(t, config, count, 64<<10), make(chan struct{})
		viaSocket, socket := throughFreezable(config)
		first, ended := reader(t, viaSocket, nil), make(chan error, 1)
		go func() {
			ended <- first.Read(t.Context(), "books", topic, func(ctx context.Context, _ []*message.Message) error {
				close(frozen)
				<-ctx.Done()
				return ctx.Err()
			})
		}()
		<-frozen
		socket.stopped.Lock()
		began, logger := time.Now(), watermill.NewCaptureLogger()
		got, err := peek(t, reader(t, config, logger), "books", topic, count)
		socket.stopped.Unlock()
		require.NoError(t, err)
		requireInOrder(t, got)
		testenv.Within(t, 18*time.Second, began, "the hand-over")
		require.LessOrEqual(t, len(logger.Captured()[watermill.InfoLogLevel]), 1)
	})
}

func TestBlockedStoreBoundsMemoryAndKeepsItsPlace(t *testing.T) {
	eachQueueType(t, func(t *testing.T, config amqp.Config) {
		const count = 64
		topic := fill(t, config, count, 1<<20)
		viaSocket, socket := throughFreezable(config)
		var got []*message.Message
		err := reader(t, viaSocket, nil).Read(t.Context(), "books", topic, func(_ context.Context, batch []*message.Message) error {
			if got == nil {
				time.Sleep(13 * time.Second) // Both sides would have missed their heartbeats.
				require.Less(t, socket.read.Load(), int64(32<<20))
			}
			got = append(got, batch...)
			if len(got) == count {
				return errEnough
			}
			return nil
		})
		require.ErrorIs(t, err, errEnough)
		requireInOrder(t, got)
	})
}

func TestManyHandOversLoseAndReorderNothing(t *testing.T) {
	eachQueueType(t, func(t *testing.T, config amqp.Config) {
		const count = 1500
		topic := fill(t, config, count, 1)
		for i := range 25 {
			config.Consume.Qos.PrefetchCount = 1 + i*50
			requireInOrder(t, mustPeek(t, config, topic, 1))
		}
		got := mustPeek(t, config, topic, count)
		requireInOrder(t, got)
		require.Empty(t, got[0].Metadata)
	})
}

func TestEitherSideDeclares(t *testing.T) {
	for _, options := range []string{"", "?queue_type=quorum"} {
		for _, declarer := range []string{"source", "publisher", "subscriber"} {
			url, topic := testenv.URL(t, testenv.RabbitMQ)+options, testenv.Name("topic")
			source, err := broker.NewSource(url, nil)
			require.NoError(t, err)
			r := source.(intake.Source).Reader
			subscribe := func() (message.Subscriber, <-chan *message.Message) {
				subscriber, err := broker.NewSubscriber(url, "books", nil)
				require.NoError(t, err)
				messages, err := subscriber.Subscribe(t.Context(), topic)
				require.NoError(t, err)
				return subscriber, messages
			}
			switch declarer {
			case "source":
				stop := testenv.Background(t, func(ctx context.Context) error { _ = r.Read(ctx, "books", topic, nil); return nil })
				awaitQueue(t, topic)
				stop()
			case "subscriber":
				subscriber, _ := subscribe()
				require.NoError(t, subscriber.Close())
			}
			publisher, err := broker.NewPublisher(url, nil)
			require.NoError(t, err)
			require.NoError(t, publisher.Publish(topic, msg()))
			require.NoError(t, publisher.Close())
			_, err = peek(t, r, "books", topic, 1)
			require.NoError(t, err, options+declarer)

			subscriber, messages := subscribe()
			require.Equal(t, "same", string((<-messages).Payload))
			require.NoError(t, subscriber.Close())
			if options == "" {
				stock, err := amqp.NewSubscriber(amqp.NewDurableQueueConfig(url), watermill.NopLogger{})
				require.NoError(t, err)
				require.Len(t, testenv.Consume(t, stock, topic).Await(t, 1), 1)
			}
		}
	}
}

// awaitQueue waits until a queue has a consumer.
func awaitQueue(t *testing.T, name string) {
	testenv.Eventually(t, "the queue is read", func() bool {
		state, err := admin(t).QueueDeclarePassive(name, true, false, false, false, nil)
		return err == nil && state.Consumers > 0
	})
}

func TestExistingQueues(t *testing.T) {
	ch := admin(t)
	for _, queue := range []struct {
		arguments amqp091.Table
		refusal   string
	}{
		{nil, ""},
		{amqp091.Table{"x-single-active-consumer": true}, ""},
		{amqp091.Table{"x-max-length": 10, "x-overflow": "reject-publish", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "17"}, ""},
		{amqp091.Table{"x-queue-type": "quorum", "x-single-active-consumer": true, "x-delivery-limit": -1}, ""},
		{amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1e15)}, "without a single active consumer"},
		{amqp091.Table{"x-queue-type": "quorum", "x-single-active-consumer": false}, "without a single active consumer"},
		{amqp091.Table{"x-queue-type": "quorum", "x-single-active-consumer": true}, "delivery limit"},
		{amqp091.Table{"x-queue-type": "quorum", "x-single-active-consumer": true, "x-delivery-limit": 100}, "delivery limit"},
		{amqp091.Table{"x-max-priority": 5}, "priority queue"},
		{amqp091.Table{"x-queue-type": "stream"}, "a stream"},
	} {
		topic := testenv.Name("topic")
		_, err := ch.QueueDeclare(topic, true, false, false, false, queue.arguments)
		require.NoError(t, err)
		require.NoError(t, ch.Publish("", topic, false, false, amqp091.Publishing{}))
		for _, kind := range []string{"", "quorum"} {
			_, err := peek(t, reader(t, queueConfig(t, kind), nil), "books", topic, 1)
			if queue.refusal == "" {
				require.NoError(t, err, queue.arguments)
				continue
			}
			require.ErrorContains(t, err, queue.refusal, queue.arguments)
			require.True(t, outbox.IsPermanent(err))
		}
		_, err = ch.QueueDelete(topic, false, false, false)
		require.NoError(t, err)
	}

	fleeting := testenv.Name("topic")
	_, err := ch.QueueDeclare(fleeting, true, true, false, false, nil)
	require.NoError(t, err)
	_, err = peek(t, reader(t, queueConfig(t, ""), nil), "books", fleeting, 1)
	require.True(t, outbox.IsPermanent(err), err)
}

func TestQuorumQueueCanBeSharedByRouters(t *testing.T) {
	url, topic := testenv.URL(t, testenv.RabbitMQ)+"?queue_type=quorum&single_active_consumer=false", testenv.Name("topic")
	var members [2]<-chan *message.Message
	for i := range members {
		subscriber, err := broker.NewSubscriber(url, "books", nil)
		require.NoError(t, err)
		defer subscriber.Close()
		members[i], err = subscriber.Subscribe(t.Context(), topic)
		require.NoError(t, err)
	}
	require.NoError(t, open(t, queueConfig(t, "quorum")).Publish(topic, msg(), msg()))
	for _, messages := range members {
		testenv.Eventually(t, "each has a message", func() bool {
			select {
			case <-messages:
				return true
			default:
				return false
			}
		})
	}
	_, err := broker.NewSource(url, nil)
	require.ErrorContains(t, err, "single active consumer")
}

func TestQueueServesOneGroup(t *testing.T) {
	config, ch := queueConfig(t, ""), admin(t)
	for _, topic := range []string{testenv.Name("topic"), testenv.Name(strings.Repeat("t", 240))} {
		read := func(group string) error {
			require.NoError(t, open(t, config).Publish(topic, msg()))
			_, err := peek(t, reader(t, config, nil), group, topic, 1)
			return err
		}
		require.NoError(t, read("books"))
		err := read("mail")
		require.ErrorContains(t, err, "exchange=NAME")
		require.True(t, outbox.IsPermanent(err))
		require.NoError(t, read("books"))

		if len(topic) < 100 {
			require.NoError(t, ch.ExchangeDelete("gormbox.owner."+topic, false, false))
			require.NoError(t, read("mail"))
		}
		_, err = ch.QueueDelete(topic, false, false, false)
		require.NoError(t, err)
		require.NoError(t, read("billing"))
	}
}

func TestSourceTakesOverASubscribersQueue(t *testing.T) {
	config, topic := amqp.NewDurablePubSubConfig(testenv.URL(t, testenv.RabbitMQ), amqp.GenerateQueueNameTopicNameWithSuffix("books")), testenv.Name("topic")
	stock, err := amqp.NewSubscriber(config, watermill.NopLogger{})
	require.NoError(t, err)
	require.NoError(t, stock.SubscribeInitialize(topic))
	require.NoError(t, stock.Close())
	require.NoError(t, open(t, config).Publish(topic, msg()))
	require.Len(t, mustPeek(t, config, topic, 1), 1)
}

func TestDeletedQueueEndsTheRead(t *testing.T) {
	config := queueConfig(t, "")
	topic := fill(t, config, 1, 1)
	err := reader(t, config, nil).Read(t.Context(), "books", topic, func(ctx context.Context, _ []*message.Message) error {
		_, err := admin(t).QueueDelete(topic, false, false, false)
		require.NoError(t, err)
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorContains(t, err, "queue is deleted")
	require.False(t, outbox.IsPermanent(err))
}

type pickyMarshaler struct{ amqp.DefaultMarshaler }

func (p pickyMarshaler) Unmarshal(delivery amqp091.Delivery) (*message.Message, error) {
	if string(delivery.Body) == "secret" {
		return nil, errors.New("cannot read secret")
	}
	return p.DefaultMarshaler.Unmarshal(delivery)
}

func TestForeignMessages(t *testing.T) {
	config, ch := queueConfig(t, ""), admin(t)
	config.Marshaler = pickyMarshaler{}
	topic := fill(t, config, 1, 1)
	for _, publishing := range []amqp091.Publishing{
		{MessageId: "property", Type: "Paid", ContentType: "text/plain"},
		{MessageId: "property", Type: "Paid", ContentType: "text/plain", Headers: amqp091.Table{
			"_watermill_message_uuid": "header", "event_type": "Sent", "content_type": "text/csv", "aggregate_id": 7,
		}},
		{Body: []byte("secret")},
	} {
		require.NoError(t, ch.Publish("", topic, false, false, publishing))
	}
	got := mustPeek(t, config, topic, 4)[1:]
	require.Equal(t, []string{"property", "header"}, []string{got[0].UUID, got[1].UUID})
	require.Equal(t, message.Metadata{"event_type": "Paid", "content_type": "text/plain"}, got[0].Metadata)
	require.Equal(t, message.Metadata{"event_type": "Sent", "content_type": "text/csv", "aggregate_id": "7"}, got[1].Metadata)
	dead, err := intake.FromStored(intake.ToStored(topic, got)[2])
	require.ErrorContains(t, err, "pickyMarshaler cannot unmarshal")
	require.NotContains(t, err.Error(), "secret")
	require.Equal(t, "secret", string(dead.Payload))
}
