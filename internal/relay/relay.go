package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gormbox/gormbox/outbox"
)

// Relay delivers the events of a store. Any number of relays can share one.
type Relay struct {
	store     Store
	publisher outbox.Publisher
	config    outbox.RelayConfig
	runs      sync.Map // of *run
}

// New returns a relay, or an error that names the invalid field of config.
func New(store Store, publisher outbox.Publisher, config outbox.RelayConfig) (*Relay, error) {
	config, err := withDefaults(config)
	if err != nil {
		return nil, err
	}
	return &Relay{store: store, publisher: config.Observer.Wrap(publisher), config: config}, nil
}

// Run delivers events until ctx ends, and returns nil after a clean stop. It outlasts failures
// of the database and the broker, except for an [outbox.ErrIncompatible], which it returns.
func (r *Relay) Run(ctx context.Context) error {
	name := uniqueName(r.config.Name)
	run := &run{
		name: name, config: r.config, log: r.config.Logger.With("forwarder", name),
		store: newWatchedStore(r.store), publisher: r.publisher,
	}
	r.runs.Store(run, nil)
	defer r.runs.Delete(run)
	if err := run.awaitStore(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return run.deliver(ctx)
}

var errNotRunning = errors.New("outbox: the forwarder is not running, or has not reached the database yet")

// Ready returns nil while Run is at work, and otherwise says why it is not. It asks no server.
func (r *Relay) Ready() error {
	err := errNotRunning
	for key := range r.runs.Range {
		run := key.(*run)
		if trouble := run.store.trouble(0, neededJobs...); trouble != nil {
			return fmt.Errorf("outbox: %w", trouble)
		}
		if run.joined.Load() {
			err = nil
		}
	}
	return err
}
