// Package watermilladapter forwards an outbox's events to any Watermill publisher.
//
// Its subpackages build publishers that report success only once the broker has the message,
// and an inbox for the consumers.
package watermilladapter

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// Config tunes a [Forwarder]. The zero value is safe and fast.
type Config struct {
	// Relay tunes scheduling, retries and retention.
	Relay outbox.RelayConfig
	// TrustPublisher takes any nil from the publisher as a confirmation, and skips the checks of Watermill's own publishers.
	// Set it only if that publisher is configured to return nil for no message that can be lost.
	TrustPublisher bool
	// CloudEvents, if not nil, adds the attributes of CloudEvents 1.0 to every message.
	CloudEvents *CloudEvents
}

// Forwarder delivers events at least once, and in order per key. Any number of them can share a store.
type Forwarder struct {
	relay *relay.Relay
	store storeaccess.Internals
}

// NewForwarder returns a forwarder. It calls the publisher from many goroutines, and leaves closing it to the caller.
func NewForwarder(store outbox.Store, publisher message.Publisher, config Config) (*Forwarder, error) {
	if publisher == nil {
		return nil, errors.New("outbox: a forwarder needs a publisher")
	}
	if !config.TrustPublisher {
		safe, err := safeguard(publisher)
		if err != nil {
			return nil, err
		}
		publisher = safe
	}
	if err := config.CloudEvents.validate(); err != nil {
		return nil, err
	}
	internals, err := storeaccess.Find(store)
	if err != nil {
		return nil, err
	}
	r, err := relay.New(internals, outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) error {
		msg := NewMessage(m)
		config.CloudEvents.annotate(msg, m)
		msg.SetContext(ctx)
		return withoutURLSecrets(publisher.Publish(m.Topic, msg))
	}), config.Relay)
	if err != nil {
		return nil, err
	}
	return &Forwarder{r, internals}, nil
}

// Run delivers events until ctx ends, and returns nil after a clean stop. It outlasts failures
// of the database and the broker, except for an [outbox.ErrIncompatible], which it returns.
func (f *Forwarder) Run(ctx context.Context) error {
	return f.relay.Run(storeaccess.NewContext(ctx, f.store))
}

// Ready returns nil while Run is at work, and otherwise says why it is not, for a readiness check.
// It asks no server. A broker that is away does not count: its events are held, and retried.
func (f *Forwarder) Ready() error { return f.relay.Ready() }

// NewMessage returns the Watermill message that a forwarder publishes for an event.
func NewMessage(m *outbox.Message) *message.Message {
	msg := message.NewMessage(m.ID, m.Payload)
	maps.Copy(msg.Metadata, m.Metadata)
	msg.Metadata[outbox.MetadataEventType] = m.EventType
	msg.Metadata[outbox.MetadataAggregateType] = m.Key.Type
	msg.Metadata[outbox.MetadataAggregateID] = m.Key.ID
	msg.Metadata[outbox.MetadataOccurredAt] = formatTime(m.OccurredAt)
	msg.Metadata[outbox.MetadataContentType] = m.ContentType
	return msg
}

// formatTime gives RFC 3339 with six decimals, so that the texts sort as the times do. A layout would take three times as long.
func formatTime(instant time.Time) string {
	text := instant.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
	zone := len(text) - 1
	text = strconv.AppendInt(text[:zone], int64(1e6+instant.Nanosecond()/1e3), 10)
	text[zone] = '.'
	return string(append(text, 'Z'))
}
