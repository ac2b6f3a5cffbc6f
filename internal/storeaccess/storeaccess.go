// Package storeaccess lets gormbox's own packages reach the parts of a store that applications do not see.
package storeaccess

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// Internals is those parts.
type Internals interface {
	relay.Store
	// Locate looks the tables up now, before the application can switch a connection to another schema.
	Locate(ctx context.Context)
	// Prepare checks messages in place, and gives them their defaults and all that comes from the write's context.
	Prepare(ctx context.Context, messages []outbox.Message) error
	// InsertPrepared stores such messages in tx, in order.
	InsertPrepared(ctx context.Context, tx Executor, messages []outbox.Message) error
	// Reopen is for a transaction in which a statement has failed. It reports whether the server has ended that by
	// itself, as MySQL does on a deadlock. If so it begins another, or each later statement would commit alone.
	Reopen(ctx context.Context, tx Executor) bool
	// Holds reports whether tx sees an event in the outbox.
	Holds(ctx context.Context, tx Executor, id string) (bool, error)
	// Peek returns all pending events with their payloads, oldest first, as tx sees them.
	Peek(ctx context.Context, tx Executor) ([]outbox.Message, error)

	// InGroup returns the store of a consumer group. It runs no SQL.
	InGroup(name string) (Group, error)
	// Subscribers returns the groups that get a topic without a broker, with how long each remembers a message.
	Subscribers(ctx context.Context, topic string) (map[string]time.Duration, error)
}

// Executor runs SQL.
type Executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Handle is embedded in a store. It adds no exported name to it.
type Handle struct{ hidden Internals }

// NewHandle returns the handle for a store's internals.
func NewHandle(internals Internals) Handle { return Handle{internals} }

func (h Handle) internals() Internals { return h.hidden }

// Holder is anything that embeds a [Handle].
type Holder interface{ internals() Internals }

// Of returns a store's internals.
func Of(store Holder) Internals { return store.internals() }

// Find is [Of] for a store that an application has passed.
func Find(store outbox.Store) (Internals, error) {
	holder, ok := store.(Holder)
	if !ok {
		return nil, fmt.Errorf("outbox: the store must come from gormplugin.Store or dialects.New, but is a %T", store)
	}
	return Of(holder), nil
}

type contextKey struct{}

// NewContext returns a context that tells a forwarder's publisher which store the events come from.
func NewContext(ctx context.Context, store Internals) context.Context {
	return context.WithValue(ctx, contextKey{}, store)
}

// FromContext returns the store of [NewContext], or nil.
func FromContext(ctx context.Context) Internals {
	store, _ := ctx.Value(contextKey{}).(Internals)
	return store
}
