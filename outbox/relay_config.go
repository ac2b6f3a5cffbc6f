package outbox

import (
	"context"
	"log/slog"
	"time"
)

// RelayConfig tunes a forwarder. Zero fields take defaults that are safe and fast.
type RelayConfig struct {
	// Name tells operators which forwarder this is. It defaults to the host name, and gets a random suffix.
	Name string
	// Concurrency is the most publishes in flight, each of a different key. It defaults to 512.
	// A publish that takes over 500 ms no longer counts against healthy topics.
	Concurrency int
	// BatchSize is the most events in one read. Every 4 KiB of an event count as one. It defaults to 2,000.
	BatchSize int
	// PollInterval is the longest pause between two reads. It defaults to 135 ms.
	PollInterval time.Duration
	// PublishTimeout is how long one publish may take. It defaults to 30 s.
	PublishTimeout time.Duration
	// MinBackoff is the pause after an event's first failure. It doubles with each further one and defaults to 100 ms.
	MinBackoff time.Duration
	// MaxBackoff caps that pause. It defaults to 5 s.
	MaxBackoff time.Duration
	// MaxAttempts makes an event a dead letter after this many failures. Failures in an outage do not count.
	// By default an event is retried for ever.
	MaxAttempts int
	// SkipDeadLetters lets a key's later events pass its dead letter, which gives up their order.
	SkipDeadLetters bool
	// Retention keeps delivered events this long, for replay. By default they are deleted.
	Retention time.Duration
	// Lease is how long a silent forwarder keeps its partitions. It defaults to 10 s.
	Lease time.Duration
	// StopTimeout bounds a clean stop. It defaults to 5 s.
	StopTimeout time.Duration
	// Logger defaults to [slog.Default]. It is never given a payload.
	Logger *slog.Logger
	// Observer, if not nil, sees what the forwarder does. The telemetry package has one.
	Observer Observer
}

// Observer watches a forwarder. Its methods are called from many goroutines, and must not block.
type Observer interface {
	// Wrap returns the publisher that the forwarder calls in place of next.
	Wrap(next Publisher) Publisher
	// DeadLetter reports that an event has become a dead letter.
	DeadLetter(*Message)
	// Owns reports a change in the number of partitions that the forwarder owns.
	Owns(change int)
}

// ConsumerObserver watches a consumer. The publisher that it wraps runs the handlers.
type ConsumerObserver interface {
	Observer
	// Skipped reports an event whose type has no handler.
	Skipped(*Message)
}

// Publisher hands messages to a broker. It is called from many goroutines at once.
type Publisher interface {
	// Publish returns nil only once the broker has confirmed the message.
	// It can mark its error as [Permanent] or [Unavailable].
	Publish(ctx context.Context, message *Message) error
}

// PublisherFunc makes a function a [Publisher].
type PublisherFunc func(ctx context.Context, message *Message) error

// Publish calls f.
func (f PublisherFunc) Publish(ctx context.Context, message *Message) error { return f(ctx, message) }
