// Package telemetry reports the metrics and traces of an outbox and its consumers through OpenTelemetry.
//
//	t, err := telemetry.New(store, telemetry.Config{})
//	config := watermilladapter.Config{Relay: outbox.RelayConfig{Observer: t}}
//	consumerConfig := inbox.ConsumerConfig{Group: "books", Observer: t.Consumer("books")}
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

const scope = "github.com/gormbox/gormbox"

// Config says where the telemetry goes. The zero value uses OpenTelemetry's global providers.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	// System is the spans' messaging.system, such as "kafka". It defaults to "gormbox".
	System string
	// ConsumersOnly leaves out the outbox's gauges, for a service that runs no forwarder and must not be alerted about that.
	ConsumersOnly bool
}

// Telemetry is an [outbox.Observer]. The relays of one outbox can share it.
type Telemetry struct {
	tracer                           trace.Tracer
	system                           string
	publishes, failures, deadLetters metric.Int64Counter
	owned                            metric.Int64UpDownCounter
	latency                          metric.Float64Histogram
	topics                           topicLabels
	consumers                        *consumerMetrics
	// ownGroups has the names of the groups that have an observer here.
	ownGroups sync.Map
}

// New makes the instruments. The gauges ask admin at each collection; without one they are left out.
// If admin also has [outbox.Groups], as a store does, its consumer groups have gauges too.
func New(admin outbox.Admin, config Config) (*Telemetry, error) {
	meter := cmp.Or(config.MeterProvider, otel.GetMeterProvider()).Meter(scope)
	t := &Telemetry{
		tracer: cmp.Or(config.TracerProvider, otel.GetTracerProvider()).Tracer(scope),
		system: cmp.Or(config.System, "gormbox"),
	}
	var errs [8]error
	t.publishes, errs[0] = meter.Int64Counter("gormbox.publishes", metric.WithDescription("Events that the broker confirmed."))
	t.failures, errs[1] = meter.Int64Counter("gormbox.publish.failures", metric.WithDescription("Publishes that failed."))
	t.deadLetters, errs[2] = meter.Int64Counter("gormbox.dead_letters", metric.WithDescription("Events that became dead letters."))
	t.owned, errs[3] = meter.Int64UpDownCounter("gormbox.partitions.owned", metric.WithDescription("Partitions that this process owns."))
	t.latency, errs[4] = meter.Float64Histogram("gormbox.delivery.duration", metric.WithUnit("s"),
		metric.WithDescription("Time from when an event occurred to its confirmed publish."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 300, 3600))
	_, errs[6] = meter.Int64ObservableCounter("gormbox.events.lost", metric.WithDescription("Events that this process recorded and never stored."),
		metric.WithInt64Callback(func(_ context.Context, observer metric.Int64Observer) error {
			observer.Observe(journal.Lost())
			return nil
		}))
	t.consumers, errs[7] = newConsumerMetrics(meter)
	if admin != nil {
		errs[5] = t.watch(meter, admin, config.ConsumersOnly)
	}
	return t, errors.Join(errs[:]...)
}

var errPanicked = errors.New("the publisher panicked")

// Wrap implements [outbox.Observer].
func (t *Telemetry) Wrap(next outbox.Publisher) outbox.Publisher {
	return outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) (err error) {
		ctx, span := t.startSend(ctx, m)
		err = errPanicked
		defer func() {
			t.count(ctx, m, err)
			endSend(span, err)
		}()
		return next.Publish(ctx, m)
	})
}

func (t *Telemetry) count(ctx context.Context, m *outbox.Message, err error) {
	topic := t.topics.of(m.Topic)
	if err != nil {
		t.failures.Add(ctx, 1, metric.WithAttributes(topic, errorType(err)))
		return
	}
	t.publishes.Add(ctx, 1, metric.WithAttributes(topic))
	if m.Metadata[outbox.MetadataReplayID] == "" {
		t.latency.Record(ctx, max(0, time.Since(m.OccurredAt).Seconds()), metric.WithAttributes(topic, attribute.Bool("ordered", !m.Unordered)))
	}
}

func errorType(err error) attribute.KeyValue {
	kind := "refused"
	if outbox.IsPermanent(err) {
		kind = "permanent"
	} else if outbox.IsUnavailable(err) {
		kind = "unavailable"
	}
	return attribute.String("error.type", kind)
}

// DeadLetter implements [outbox.Observer].
func (t *Telemetry) DeadLetter(m *outbox.Message) {
	t.deadLetters.Add(context.Background(), 1, metric.WithAttributes(t.topics.of(m.Topic)))
}

// Owns implements [outbox.Observer].
func (t *Telemetry) Owns(change int) { t.owned.Add(context.Background(), int64(change)) }
