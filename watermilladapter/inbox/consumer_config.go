package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// ConsumerConfig tunes a [Consumer]. It needs a Group; other zero fields take defaults that are safe and fast.
type ConsumerConfig struct {
	// Group names the replicas that share the work. Each group gets every event of its topics, and remembers what it has handled.
	Group string
	// Name tells operators which replica this is. It defaults to the host name, and gets a random suffix.
	Name string
	// Concurrency is the most handlers that run at once, each for a different key and with a connection.
	// It defaults to half the pool's limit, up to 32; to 16 for a pool without a limit; and to 1 on SQLite.
	Concurrency int
	// Timeout is how long a handler may take. It defaults to 30 s.
	Timeout time.Duration
	// MinBackoff is the pause after an event's first failure. It doubles up to MaxBackoff. They default to 100 ms and 5 s.
	MinBackoff, MaxBackoff time.Duration
	// MaxAttempts makes an event a dead letter after this many failures of its handler. By default it is retried for ever.
	MaxAttempts int
	// SkipDeadLetters lets a key's later events pass its dead letter, which gives up their order.
	SkipDeadLetters bool
	// MaxBacklog is how many events of a topic may wait for the handlers before its reading pauses. It defaults to 100,000.
	MaxBacklog int
	// Remember is how long a message's ID is known, so that a duplicate has no effect. It defaults to 30 days.
	Remember time.Duration
	// Retention keeps handled events this long, for replay. By default they are deleted.
	Retention time.Duration
	// Lease is how long a silent replica keeps its keys. It defaults to 10 s.
	Lease time.Duration
	// StopTimeout bounds a clean stop. It defaults to 5 s.
	StopTimeout time.Duration
	// Logger defaults to [slog.Default]. It is given a handler's error as it is, and never a payload.
	Logger *slog.Logger
	// Observer, if not nil, sees what the consumer does. The telemetry package has one.
	Observer outbox.ConsumerObserver
}

// withDefaults takes the pool's limit, which is zero if it has none.
func (c ConsumerConfig) withDefaults(maxConnections int, oneWriter bool) (ConsumerConfig, error) {
	fitting := 16
	switch {
	case oneWriter:
		fitting = 1
	case maxConnections > 0:
		fitting = min(max(maxConnections/2, 1), 32)
	}
	c.Concurrency = cmp.Or(c.Concurrency, fitting)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.MaxBacklog = cmp.Or(c.MaxBacklog, 100_000)
	c.Remember = cmp.Or(c.Remember, defaultMemory)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("group", c.Group)
	switch {
	case c.Group == "":
		return c, errors.New("inbox: invalid config: a consumer needs a Group")
	case c.Timeout < 0, c.MaxBacklog < 0, c.Remember < 0:
		return c, errors.New("inbox: invalid config: Timeout, MaxBacklog and Remember must not be negative")
	case maxConnections > 0 && c.Concurrency > max(1, maxConnections-1):
		return c, fmt.Errorf("inbox: invalid config: a Concurrency of %d leaves none of the pool's %d connections for keeping the lease; "+
			"lower it, or raise SetMaxOpenConns", c.Concurrency, maxConnections)
	}
	return c, nil
}

// returnGrace is how long a handler has to return once its time is up, before it is abandoned.
const returnGrace = time.Second

func (c ConsumerConfig) relay() outbox.RelayConfig {
	return outbox.RelayConfig{
		Name: c.Name, Concurrency: c.Concurrency, PublishTimeout: c.Timeout + returnGrace,
		// What is in memory keeps the handlers busy for a short while only, so that another topic's event need not wait long.
		BatchSize:  min(max(16*c.Concurrency, 64), 2000),
		MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff, MaxAttempts: c.MaxAttempts, SkipDeadLetters: c.SkipDeadLetters,
		Retention: c.Retention, Lease: c.Lease, StopTimeout: c.StopTimeout, Logger: c.Logger, Observer: c.Observer,
	}
}
