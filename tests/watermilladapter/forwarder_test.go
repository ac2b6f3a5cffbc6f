package watermilladapter_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func inProcess() *gochannel.GoChannel {
	return gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
}

func confirming(t *testing.T, channel *gochannel.GoChannel) message.Publisher {
	publisher, err := watermilladapter.NewGoChannelPublisher(channel)
	require.NoError(t, err)
	return publisher
}

func decorated(t *testing.T, publisher message.Publisher) message.Publisher {
	publisher, err := message.MessageTransformPublisherDecorator(func(msg *message.Message) { msg.Metadata["via"] = "decorator" })(publisher)
	require.NoError(t, err)
	return publisher
}

func TestMessageThroughADecorator(t *testing.T) {
	o, pubSub := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), inProcess()
	sink := testenv.Consume(t, pubSub, "orders")
	testenv.Forward(t, o, decorated(t, confirming(t, pubSub)), watermilladapter.Config{})
	m := testenv.Event("42", "{}")
	m.ID, m.Metadata = "018f3a5e-7c1d-7b2a-9f00-0123456789ab", map[string]string{"tenant": "acme"}
	m.OccurredAt = time.Date(2027, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))
	require.NoError(t, o.Put(t.Context(), m))
	got := sink.Await(t, 1)[0]
	require.Equal(t, m.ID, got.ID)
	require.Equal(t, map[string]string{
		"event_type": "order.changed", "aggregate_type": "orders", "aggregate_id": "42", "occurred_at": "2027-01-02T03:04:05.000000Z",
		"content_type": "application/json", "tenant": "acme", "via": "decorator",
	}, got.Metadata)
}

func TestVouchedStockPublishers(t *testing.T) {
	for kind, create := range map[testenv.Kind]func(url string) (message.Publisher, error){
		testenv.RabbitMQ: func(url string) (message.Publisher, error) {
			config := amqp.NewDurableQueueConfig(url)
			config.Publish.ConfirmDelivery, config.Publish.ChannelPoolSize = true, 8
			return amqp.NewPublisher(config, watermill.NopLogger{})
		},
		testenv.Kafka: func(url string) (message.Publisher, error) {
			return kafka.NewPublisher(kafka.PublisherConfig{
				Brokers: []string{strings.TrimPrefix(url, "kafka://")},
				Marshaler: kafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) {
					return msg.Metadata[outbox.MetadataAggregateID], nil
				}),
			}, nil)
		},
		testenv.NATS: func(url string) (message.Publisher, error) {
			return nats.NewPublisher(nats.PublisherConfig{URL: url}, nil)
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			url, topic, o := testenv.URL(t, kind), testenv.Name("topic"), testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
			subscriber, err := broker.NewSubscriber(url, testenv.Name("group"), nil)
			require.NoError(t, err)
			sink := testenv.Consume(t, subscriber, topic)
			publisher, err := create(url)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, publisher.Close()) })
			testenv.Forward(t, o, publisher, watermilladapter.Config{TrustPublisher: true})
			messages, want := testenv.Grid(20, 10)
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, messages...)...))
			sink.Await(t, len(messages))
			require.Equal(t, want, sink.Payloads())
		})
	}
}

type deposited struct{ Cents int }

type withdrawn struct{ Cents int }

func (deposited) EventName() string { return "account.deposited" }
func (withdrawn) EventName() string { return "account.withdrawn" }

func TestEventGroupProcessorGetsTypedEventsInOrder(t *testing.T) {
	o, pubSub := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), inProcess()
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(t, err)
	processor, err := cqrs.NewEventGroupProcessorWithConfig(router, cqrs.EventGroupProcessorConfig{
		GenerateSubscribeTopic: func(cqrs.EventGroupProcessorGenerateSubscribeTopicParams) (string, error) { return "accounts", nil },
		SubscriberConstructor: func(cqrs.EventGroupProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			return pubSub, nil
		},
		Marshaler: watermilladapter.EventMarshaler{},
	})
	require.NoError(t, err)
	var (
		got, want []outbox.Event
		all       sync.WaitGroup
	)
	keep := func(event outbox.Event) error {
		got = append(got, event)
		all.Done()
		return nil
	}
	require.NoError(t, processor.AddHandlersGroup("balance",
		cqrs.NewGroupEventHandler(func(_ context.Context, e *deposited) error { return keep(*e) }),
		cqrs.NewGroupEventHandler(func(_ context.Context, e *withdrawn) error { return keep(*e) }),
	))
	for i := range 20 {
		want = append(want, deposited{i}, withdrawn{i})
	}
	for _, event := range want {
		m, err := outbox.NewMessage(event, outbox.Aggregate("accounts", "7"))
		require.NoError(t, err)
		require.NoError(t, o.Put(t.Context(), m))
	}
	all.Add(len(want))
	testenv.Background(t, router.Run)
	<-router.Running()
	testenv.Forward(t, o, pubSub, watermilladapter.Config{})
	all.Wait()
	require.Equal(t, want, got)
}
