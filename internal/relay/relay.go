package relay

import (
	"context"
	"fmt"
	"sync"

	"github.com/gormbox/gormbox/outbox"
)

// Relay delivers the events of a store. Any number of relays can share one.
type Relay struct {
	store     Store
	publisher outbox.Publisher
	config    outbox.RelayConfig
	role      role
	runs      sync.Map // of *run
}

// New returns a relay, or an error that names the invalid field of config.
func New(store Store, publisher outbox.Publisher, config outbox.RelayConfig) (*Relay, error) {
	config, err := withDefaults(config)
	if err != nil {
		return nil, err
	}
	return &Relay{store: store, publisher: config.Observer.Wrap(publisher), config: config, role: forwarding}, nil
}

// NewForHandlers is like [New], for a consumer.
func NewForHandlers(store Store, handlers outbox.Publisher, config outbox.RelayConfig, handling Handling) (*Relay, error) {
	r, err := New(store, handlers, config)
	if err != nil {
		return nil, err
	}
	r.role = role{handling: &handling, noun: "consumer", verb: "handle"}
	return r, nil
}

// Run delivers events until ctx ends, and returns nil after a clean stop. It outlasts failures
// of the database and the broker, except for an [outbox.ErrIncompatible], which it returns.
func (r *Relay) Run(ctx context.Context) error {
	name := uniqueName(r.config.Name)
	run := &run{
		name: name, config: r.config, log: r.config.Logger.With(r.role.noun, name), role: r.role,
		store: newWatchedStore(r.store), publisher: r.publisher,
	}
	r.runs.Store(run, nil)
	defer r.runs.Delete(run)
	if err := run.awaitStore(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return run.deliver(ctx)
}

// Ready returns nil while Run is at work, and otherwise says why it is not. It asks no server.
func (r *Relay) Ready() error {
	err := fmt.Errorf("outbox: the %s is not running, or has not reached the database yet", r.role.noun)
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
