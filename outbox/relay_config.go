package outbox

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"
)

// RelayConfig tunes a [Relay]. Zero fields take defaults that are safe and fast.
type RelayConfig struct {
	// Name tells operators which forwarder this is. It defaults to the host name, and gets a random suffix.
	Name string
	// Concurrency is the most publishes in flight, each of a different key. It defaults to 512.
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
	// Observer, if not nil, sees what the relay does. The telemetry package has one.
	Observer Observer
}

// Observer watches a [Relay]. Its methods are called from many goroutines, and must not block.
type Observer interface {
	// Wrap returns the publisher that the relay calls in place of next.
	Wrap(next Publisher) Publisher
	// DeadLetter reports that an event has become a dead letter.
	DeadLetter(*Message)
	// Owns reports a change in the number of partitions that the relay owns.
	Owns(change int)
}

type noObserver struct{}

func (noObserver) Wrap(next Publisher) Publisher { return next }
func (noObserver) DeadLetter(*Message)           {}
func (noObserver) Owns(int)                      {}

const (
	maxBatchSize  = 10_000
	maxRelayName  = 100
	shortestLease = 100 * time.Millisecond
)

func (c RelayConfig) withDefaults() (RelayConfig, error) {
	host, _ := os.Hostname() // The suffix alone is name enough.
	c.Name = cmp.Or(c.Name, host[:min(len(host), maxRelayName)])
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Observer == nil {
		c.Observer = noObserver{}
	}
	err := errors.Join(
		setDefault("Concurrency", &c.Concurrency, 512),
		setDefault("BatchSize", &c.BatchSize, 2000),
		setDefault("PollInterval", &c.PollInterval, 135*time.Millisecond),
		setDefault("PublishTimeout", &c.PublishTimeout, 30*time.Second),
		setDefault("MinBackoff", &c.MinBackoff, min(100*time.Millisecond, cmp.Or(c.MaxBackoff, time.Hour))),
		setDefault("MaxBackoff", &c.MaxBackoff, max(5*time.Second, c.MinBackoff)),
		setDefault("MaxAttempts", &c.MaxAttempts, 0),
		setDefault("Retention", &c.Retention, 0),
		setDefault("Lease", &c.Lease, 10*time.Second),
		setDefault("StopTimeout", &c.StopTimeout, 5*time.Second),
		checkText("Name", c.Name, maxRelayName),
	)
	switch {
	case err != nil:
	case c.BatchSize > maxBatchSize:
		err = fmt.Errorf("BatchSize is %d, over the limit of %d", c.BatchSize, maxBatchSize)
	case c.MinBackoff > c.MaxBackoff:
		err = fmt.Errorf("MinBackoff (%v) is over MaxBackoff (%v)", c.MinBackoff, c.MaxBackoff)
	case c.Lease < shortestLease:
		err = fmt.Errorf("the Lease is %v, under the limit of %v", c.Lease, shortestLease)
	}
	if err != nil {
		return c, fmt.Errorf("outbox: invalid config: %w", err)
	}
	return c, nil
}

func setDefault[T int | time.Duration](name string, field *T, fallback T) error {
	if *field < 0 {
		return fmt.Errorf("%s is negative", name)
	}
	*field = cmp.Or(*field, fallback)
	return nil
}

// uniqueName tells one run from every other, so that none inherits another's partitions.
func (c RelayConfig) uniqueName() string { return c.Name + "-" + strings.ToLower(rand.Text()[:10]) }
