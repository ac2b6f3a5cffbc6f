package testenv

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// Patience is how long a test waits for something that must happen. It is no measure of speed.
const Patience = 90 * time.Second

// Quiet discards what is logged.
var Quiet = slog.New(slog.DiscardHandler)

// Outbox is a migrated store and its pool.
type Outbox struct {
	*dialects.Store
	DB *sql.DB
}

// Outbox returns a migrated store with the default config.
func (d Database) Outbox(tb testing.TB) Outbox {
	tb.Helper()
	db := d.Open(tb)
	store, err := dialects.New(db, d.Dialect(), dialects.Config{})
	require.NoError(tb, err)
	require.NoError(tb, store.Migrate(tb.Context()))
	return Outbox{store, db}
}

// Put commits messages in one transaction, and wakes nobody.
func (o Outbox) Put(ctx context.Context, messages ...outbox.Message) error {
	tx, err := o.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if err := o.Insert(ctx, tx, messages...); err != nil {
		return err
	}
	return tx.Commit()
}

// Event returns a message for the order with the given ID, or a keyless one for "".
func Event(id, payload string) outbox.Message {
	m := outbox.Message{EventType: "order.changed", Payload: []byte(payload)}
	if id != "" {
		m.Key = outbox.Key{Type: "orders", ID: id}
	}
	return m
}

// Eventually waits until done reports true.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitCount waits until exactly n events are in a state.
func AwaitCount(tb testing.TB, admin outbox.Admin, state outbox.State, n int) {
	tb.Helper()
	reached := false
	defer func() {
		if !reached {
			status, err := admin.Status(tb.Context())
			held, _ := admin.Show(tb.Context(), outbox.Filter{State: outbox.Held})
			tb.Log(status.Counts, status.Forwarders, held.LastError, err)
		}
	}()
	Eventually(tb, fmt.Sprintf("%d events are %s", n, state), func() bool {
		count, err := admin.Count(tb.Context(), outbox.Filter{State: state})
		reached = err == nil && count.N == int64(n)
		return reached
	})
}

// Background runs something that ends with its context, until stop is called or the test ends. It must return nil.
func Background(tb testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(tb, <-done)
	})
	tb.Cleanup(stop)
	return stop
}

// Internals returns the side of a store that the relay calls.
func Internals(store storeaccess.Holder) relay.Store { return storeaccess.Of(store) }

// NewRelay returns a relay that is silent unless config has a logger. The store is a real one, or a [relay.Store].
func NewRelay(tb testing.TB, store any, publisher outbox.Publisher, config outbox.RelayConfig) *relay.Relay {
	tb.Helper()
	config.Logger = cmp.Or(config.Logger, Quiet)
	if holder, ok := store.(storeaccess.Holder); ok {
		store = Internals(holder)
	}
	r, err := relay.New(store.(relay.Store), publisher, config)
	require.NoError(tb, err)
	return r
}

// Relay runs a [NewRelay] until stop is called or the test ends.
func Relay(tb testing.TB, store any, publisher outbox.Publisher, config outbox.RelayConfig) (stop func()) {
	tb.Helper()
	return Background(tb, NewRelay(tb, store, publisher, config).Run)
}
