package relay

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

type noObserver struct{}

func (noObserver) Wrap(next outbox.Publisher) outbox.Publisher { return next }
func (noObserver) DeadLetter(*outbox.Message)                  {}
func (noObserver) Owns(int)                                    {}

const (
	maxBatchSize  = 10_000
	maxRelayName  = 100
	shortestLease = 100 * time.Millisecond
)

// Validate returns an error that names the invalid field of a config.
func Validate(config outbox.RelayConfig) error {
	_, err := withDefaults(config)
	return err
}

func withDefaults(c outbox.RelayConfig) (outbox.RelayConfig, error) {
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
		textcheck.Text("Name", c.Name, maxRelayName),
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
func uniqueName(name string) string { return name + "-" + strings.ToLower(rand.Text()[:10]) }
