package inbox_test

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/outbox/protobuf"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

func TestMessagesOfOtherProducersArriveAsTheyWereSent(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		source, publish := channel(t)
		consumer, got := a.consumer(source, inbox.ConsumerConfig{}), make(chan outbox.Message, 10)
		inbox.Handle(consumer, "räw", func(ctx context.Context, _ *gorm.DB, raw outbox.Raw) error {
			m := inbox.MessageOf(ctx)
			m.Payload, m.EventType, m.OccurredAt = raw.Payload, raw.Name, time.Time{}
			got <- m
			return nil
		})
		a.run(consumer)

		long := strings.Repeat("é", 600)
		odd := message.NewMessage(long, []byte("\x00\xff"))
		odd.Metadata = message.Metadata{
			"event_type": "\xff", "aggregate_type": "a\x00", "aggregate_id": long, "content_type": long, "occurred_at": "yesterday",
			"binary": "\xfe\x00", "\xff": "name", "base64:eA==": "eA==", "": "🦆",
		}
		publish("räw", odd)
		publish("räw", odd)
		require.Equal(t, outbox.Message{
			ID: long, Key: outbox.Key{Type: "a\x00", ID: long}, EventType: "\xff", Topic: "räw", ContentType: long, Payload: odd.Payload,
			Metadata: map[string]string{"occurred_at": "yesterday", "binary": "\xfe\x00", "\xff": "name", "base64:eA==": "eA==", "": "🦆"},
		}, <-got)

		publish("räw", message.NewMessage("1", []byte("bare")))
		require.Equal(t, outbox.Message{
			ID: "1", EventType: inbox.Untyped, Topic: "räw", ContentType: outbox.ContentTypeJSON, Payload: []byte("bare"), Metadata: map[string]string{}, Unordered: true,
		}, <-got)

		cloudEvent := message.NewMessage("", nil)
		cloudEvent.Metadata = message.Metadata{"ce_id": "1", "ce_source": "/shop", "ce_type": "paid"}
		publish("räw", cloudEvent)
		m := <-got
		require.Equal(t, []string{"/shop 1", "paid"}, []string{m.ID, m.EventType})
	})
}

type skipCounter struct{ skipped atomic.Int64 }

func (*skipCounter) Wrap(next outbox.Publisher) outbox.Publisher { return next }
func (*skipCounter) DeadLetter(*outbox.Message)                  {}
func (*skipCounter) Owns(int)                                    {}
func (s *skipCounter) Skipped(*outbox.Message)                   { s.skipped.Add(1) }

func TestWhatNoHandlerCanTakeIsSkippedOrADeadLetter(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		source, publish := channel(t)
		observer := &skipCounter{}
		consumer := a.consumer(source, inbox.ConsumerConfig{Observer: observer})
		inbox.Handle(consumer, "orders", record, inbox.Named("order.altered"))
		a.run(consumer)
		typed := func(eventType string, msg *message.Message) *message.Message {
			msg.Metadata[outbox.MetadataEventType] = eventType
			return msg
		}
		for key, c := range map[string]struct {
			msg   *message.Message
			cause string
		}{
			"no ID":      {changeMessage(" ", "no ID", "{}"), "has no ID"},
			"no JSON":    {changeMessage("a", "no JSON", "secret"), "it is not JSON, at byte 1"},
			"wrong type": {changeMessage("b", "wrong type", `{"N": 4111.5}`), `the JSON number at byte 12 does not fit the type int of the field "N"`},
			"no type":    {typed("", changeMessage("c", "no type", "{}")), "inbox.Untyped"},
		} {
			publish("orders", c.msg)
			require.Contains(t, a.awaitError(outbox.Dead, key), c.cause)
		}
		publish("orders", typed("order.unknown", changeMessage("d", "1", `{"N": 0}`)))
		publish("orders", typed("order.altered", changeMessage("e", "1", `{"N": 1}`)))
		a.awaitEffects(map[string][]int{"1": {1}})
		require.EqualValues(t, 1, observer.skipped.Load())
	})
}

func TestASagaRunsToItsEndAndCarriesItsCause(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		payments, orders := a.consumer(local.NewSource(), inbox.ConsumerConfig{Group: "payments"}), a.consumer(local.NewSource(), inbox.ConsumerConfig{})
		inbox.Handle(payments, "orders", func(ctx context.Context, _ *gorm.DB, event *changed) error {
			tx, _ := inbox.TxOf(ctx)
			if event.N < 0 {
				return cmp.Or(record(ctx, tx, *event), errHandler)
			}
			return gormplugin.Emit(tx, protobuf.Event(wrapperspb.Int32(int32(event.N))), outbox.Aggregate("payments", "7"))
		})
		inbox.Handle(orders, "payments", func(ctx context.Context, tx *gorm.DB, paid protobuf.Of[*wrapperspb.Int32Value]) error {
			return cmp.Or(record(ctx, tx, changed{N: int(paid.Message.Value)}), gormplugin.Emit(tx, outbox.Raw{Name: "done"}))
		})
		require.NoError(t, gormplugin.EmitAlone(a.db, changed{N: 5}, outbox.Aggregate("orders", "1"), outbox.Metadata("traceparent", traceparent)))
		events := outboxtest.Consume(t, a.Store, payments, orders)
		require.Equal(t, []string{"order.changed", "google.protobuf.Int32Value", "done"}, outboxtest.Names(events))
		for i, event := range events[1:] {
			require.Equal(t, map[string]string{"traceparent": traceparent, "correlation_id": events[0].ID, "causation_id": events[i].ID}, event.Metadata)
		}
		require.ErrorIs(t, outboxtest.Handle(t, payments, "orders", changed{N: -1}), errHandler)
		require.Equal(t, map[string][]int{"7": {5}}, a.effects())

		require.NoError(t, outboxtest.Handle(t, payments, "orders", changed{}, outbox.Metadata("correlation_id", "request 9")))
		require.Equal(t, "request 9", outboxtest.Stored(t, gormplugin.Stored(a.db))[0].Metadata[outbox.MetadataCorrelationID])
	})
}

type ownFormat struct{ changed }

func (ownFormat) MarshalEvent() ([]byte, string, error) { return nil, "", nil }

func ignore[E outbox.Event](context.Context, *gorm.DB, E) error { return nil }

func TestMistakesAreNamed(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	a := replicaOn(t, d, gorm.Config{})
	for want, add := range map[string]func(*inbox.Consumer){
		"has no handler": func(*inbox.Consumer) {},
		"two handlers": func(c *inbox.Consumer) {
			inbox.Handle(c, "orders", record)
			inbox.Handle(c, "orders", ignore[outbox.Raw], inbox.Named("order.changed"))
		},
		"spaces around it":     func(c *inbox.Consumer) { inbox.Handle(c, "orders ", record) },
		"a concrete type":      func(c *inbox.Consumer) { inbox.Handle(c, "orders", ignore[outbox.Event]) },
		"needs UnmarshalEvent": func(c *inbox.Consumer) { inbox.Handle(c, "orders", ignore[ownFormat]) },
		"run Store.Migrate":    func(c *inbox.Consumer) { inbox.Handle(c, "orders", record) },
	} {
		consumer := a.consumer(local.NewSource(), inbox.ConsumerConfig{})
		add(consumer)
		require.ErrorContains(t, consumer.Run(t.Context()), want)
		require.Panics(t, func() { inbox.Handle(consumer, "late", record) })
	}
	require.NoError(t, a.Migrate(t.Context()))
	decorated := a.consumer(&subscribed{Subscriber: local.NewSource()}, inbox.ConsumerConfig{})
	inbox.Handle(decorated, "orders", record)
	require.ErrorContains(t, decorated.Run(t.Context()), "passed as it is")

	a.DB.SetMaxOpenConns(4)
	for want, config := range map[string]inbox.ConsumerConfig{
		"needs a Group": {}, "ASCII letters": {Group: "a'b"}, "raise SetMaxOpenConns": {Group: "a", Concurrency: 4}, "MaxAttempts is negative": {Group: "a", MaxAttempts: -1},
	} {
		_, err := inbox.NewConsumer(a.db, local.NewSource(), config)
		require.ErrorContains(t, err, want)
	}
	_, err := inbox.NewConsumer(d.Gorm(t, gorm.Config{}), local.NewSource(), inbox.ConsumerConfig{Group: "a"})
	require.ErrorIs(t, err, gormplugin.ErrNotRegistered)
}
