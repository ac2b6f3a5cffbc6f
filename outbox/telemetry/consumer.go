package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/gormbox/gormbox/outbox"
)

// consumerMetrics are the instruments that the observers of all groups share.
type consumerMetrics struct {
	handled, failures, skipped, deadLetters metric.Int64Counter
	owned                                   metric.Int64UpDownCounter
	duration                                metric.Float64Histogram
	// topics are not those of the outbox, whose labels they would use up.
	topics topicLabels
}

func newConsumerMetrics(meter metric.Meter) (*consumerMetrics, error) {
	m := &consumerMetrics{}
	var errs [6]error
	m.handled, errs[0] = meter.Int64Counter("gormbox.consumer.handled", metric.WithDescription("Events that a group is done with, also skipped ones."))
	m.failures, errs[1] = meter.Int64Counter("gormbox.consumer.failures", metric.WithDescription("Attempts to handle an event that failed."))
	m.skipped, errs[2] = meter.Int64Counter("gormbox.consumer.skipped", metric.WithDescription("Events whose type has no handler."))
	m.deadLetters, errs[3] = meter.Int64Counter("gormbox.consumer.dead_letters", metric.WithDescription("Events that became a group's dead letters."))
	m.owned, errs[4] = meter.Int64UpDownCounter("gormbox.consumer.partitions.owned", metric.WithDescription("A group's partitions that this process owns."))
	m.duration, errs[5] = meter.Float64Histogram("gormbox.consumer.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of one attempt to handle an event, with its transaction."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	return m, errors.Join(errs[:]...)
}

// Consumer returns the observer for the consumers of a group. It gives each attempt at an event a process span,
// which continues the message's trace and is in the handler's context.
func (t *Telemetry) Consumer(group string) outbox.ConsumerObserver {
	t.ownGroups.Store(group, nil)
	return consumerObserver{t, t.consumers, groupLabel(group)}
}

func groupLabel(group string) attribute.KeyValue { return attribute.String("group", group) }

type consumerObserver struct {
	telemetry *Telemetry
	metrics   *consumerMetrics
	group     attribute.KeyValue
}

func (o consumerObserver) labels(m *outbox.Message) metric.MeasurementOption {
	return metric.WithAttributes(o.group, o.metrics.topics.of(m.Topic))
}

func (o consumerObserver) Wrap(next outbox.Publisher) outbox.Publisher {
	return outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) (err error) {
		ctx, span := o.telemetry.StartProcess(ctx, m.Topic, m.ID, m.Metadata)
		span.SetAttributes(attribute.String("messaging.consumer.group.name", o.group.Value.AsString()))
		start := time.Now()
		err = errPanicked
		defer func() {
			o.count(ctx, m, time.Since(start), err)
			endProcess(span, err)
		}()
		return next.Publish(ctx, m)
	})
}

func (o consumerObserver) count(ctx context.Context, m *outbox.Message, took time.Duration, err error) {
	labels := o.labels(m)
	o.metrics.duration.Record(ctx, took.Seconds(), labels)
	if err != nil {
		o.metrics.failures.Add(ctx, 1, labels, metric.WithAttributes(errorType(err)))
		return
	}
	o.metrics.handled.Add(ctx, 1, labels)
}

func (o consumerObserver) Skipped(m *outbox.Message) {
	o.metrics.skipped.Add(context.Background(), 1, o.labels(m))
}

func (o consumerObserver) DeadLetter(m *outbox.Message) {
	o.metrics.deadLetters.Add(context.Background(), 1, o.labels(m))
}

func (o consumerObserver) Owns(change int) {
	o.metrics.owned.Add(context.Background(), int64(change), metric.WithAttributes(o.group))
}
