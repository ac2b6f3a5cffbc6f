package testenv

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
)

// Consume collects a topic's messages until the test ends, and then closes the subscriber. They keep all their metadata.
func Consume(tb testing.TB, subscriber message.Subscriber, topic string) *Sink {
	tb.Helper()
	sink := &Sink{}
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	messages, err := subscriber.Subscribe(ctx, topic)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		cancel()
		_ = subscriber.Close() // Its broker may be gone.
	})
	go func() {
		for msg := range messages {
			occurredAt, _ := time.Parse(time.RFC3339Nano, msg.Metadata[outbox.MetadataOccurredAt]) // A test that cares sees the zero.
			_ = sink.Publish(ctx, &outbox.Message{
				ID: msg.UUID, Key: outbox.Key{Type: msg.Metadata[outbox.MetadataAggregateType], ID: msg.Metadata[outbox.MetadataAggregateID]},
				EventType: msg.Metadata[outbox.MetadataEventType], Topic: topic, Payload: msg.Payload, Metadata: msg.Metadata, OccurredAt: occurredAt,
			})
			msg.Ack()
		}
	}()
	return sink
}

// Forward runs a silent forwarder until stop is called or the test ends.
func Forward(tb testing.TB, store outbox.Store, publisher message.Publisher, config watermilladapter.Config) (stop func()) {
	tb.Helper()
	config.Relay.Logger = Quiet
	forwarder, err := watermilladapter.NewForwarder(store, publisher, config)
	require.NoError(tb, err)
	return Background(tb, forwarder.Run)
}

// To sets the topic of messages.
func To(topic string, messages ...outbox.Message) []outbox.Message {
	for i := range messages {
		messages[i].Topic = topic
	}
	return messages
}
