package outboxtest

import (
	"context"
	"fmt"
	"testing"

	"github.com/gormbox/gormbox/internal/consumeraccess"
	"github.com/gormbox/gormbox/outbox"
)

// Consumer is an *inbox.Consumer that has its handlers. It need not run, and its source is not used.
type Consumer = consumeraccess.Holder

// Consume is [Deliver] to the handlers of consumers, each in a transaction as when they run. The events that they
// store are handled too, so a saga runs to its end. A handler's error fails the test.
func Consume(tb testing.TB, store outbox.Store, consumers ...Consumer) []outbox.Message {
	tb.Helper()
	return Deliver(tb, store, outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) error {
		for _, consumer := range consumers {
			if _, err := consumeraccess.Of(consumer)(ctx, m); err != nil {
				return fmt.Errorf("handle %s: %w", m.EventType, err)
			}
		}
		return nil
	}))
}

// Handle gives a consumer an event from another service now, and returns its handler's error.
// It fails the test if the consumer has no handler for the topic.
func Handle(tb testing.TB, consumer Consumer, topic string, event outbox.Event, options ...outbox.Option) error {
	tb.Helper()
	m, err := outbox.NewMessage(event, options...)
	if err != nil {
		tb.Fatalf("outboxtest: %v", err)
	}
	m.Topic = topic
	readsTopic, err := consumeraccess.Of(consumer)(tb.Context(), &m)
	if err == nil && !readsTopic {
		tb.Fatalf("outboxtest: the consumer has no handler for the topic %q", topic)
	}
	return err
}
