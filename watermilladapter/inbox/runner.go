package inbox

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/cause"
	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// runner is the relay's publisher. The relay delivers to it at least once and in order, and it makes that once: a handler's
// transaction first marks its message as handled. So a second attempt, here or on another replica, cannot run beside
// the first, and the key's next event cannot start before one of them has committed.
type runner struct {
	db          *gorm.DB
	store       storeaccess.Group
	config      *ConsumerConfig
	handlers    *handlers
	connections *connections
	skipped     skipLog
}

// handling is what a handler's context carries.
type handling struct {
	message outbox.Message
	tx      *gorm.DB
}

type handlingKey struct{}

// MessageOf returns the message that a consumer's handler was called for. Outside one it is the zero value.
func MessageOf(ctx context.Context) outbox.Message {
	if h, ok := ctx.Value(handlingKey{}).(*handling); ok {
		return h.message
	}
	return outbox.Message{}
}

// TxOf returns the transaction of a consumer's handler, for a repository that takes it from the context.
func TxOf(ctx context.Context) (tx *gorm.DB, inHandler bool) {
	if h, ok := ctx.Value(handlingKey{}).(*handling); ok {
		return h.tx.WithContext(ctx), true
	}
	return nil, false
}

func (r *runner) run(ctx context.Context, stored *outbox.Message) error {
	m, err := intake.FromStored(*stored)
	if err != nil {
		return outbox.Permanent(err)
	}
	var handle call
	err = recovering(func() (err error) {
		handle, err = r.handlers.callFor(&m)
		return err
	})
	if err != nil {
		return relay.Refusal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	mark := storeaccess.HandledMark{
		Topic: m.Topic, ID: cmp.Or(m.Metadata[outbox.MetadataReplayID], stored.ID), OccurredAt: m.OccurredAt,
		Remember: r.config.Remember, IdleLimit: min(r.config.Timeout+returnGrace, longestIdleLimit),
	}
	if handle == nil {
		return r.skip(ctx, &m, mark)
	}
	h := &handling{message: m}
	release, err := r.connections.take(ctx)
	if err != nil {
		return outbox.Unavailable(err)
	}
	defer release()
	return (&attempt{runner: r, ctx: contextFor(ctx, h), handling: h, mark: mark}).run(handle)
}

// longestIdleLimit is within what Postgres can be set to.
const longestIdleLimit = 24 * 24 * time.Hour

// contextFor makes the events that a handler stores continue its message's trace and correlation.
func contextFor(ctx context.Context, h *handling) context.Context {
	m := &h.message
	if !trace.SpanContextFromContext(ctx).IsValid() { // An observer may have begun a span.
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(m.Metadata))
	}
	correlation := cmp.Or(m.Metadata[outbox.MetadataCorrelationID], m.ID)
	ctx = cause.With(ctx, cause.Event{ID: textcheck.Fit(m.ID, longestName), CorrelationID: textcheck.Fit(correlation, longestName)})
	return context.WithValue(ctx, handlingKey{}, h)
}

// skip marks the message too, or a replica with more handlers could run it after its key's later events.
func (r *runner) skip(ctx context.Context, m *outbox.Message, mark storeaccess.HandledMark) error {
	first, err := r.store.MarkHandled(ctx, nil, mark)
	if err != nil || !first {
		return outbox.Unavailable(err)
	}
	r.skipped.report(r.config.Logger, m)
	if r.config.Observer != nil {
		r.config.Observer.Skipped(m)
	}
	return nil
}
