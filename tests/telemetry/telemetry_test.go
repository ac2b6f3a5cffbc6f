package telemetry_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/telemetry"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestTraceGoesFromTheWriteToTheConsumer(t *testing.T) {
	o, sink, spans := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), &testenv.Sink{}, tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	observer, err := telemetry.New(nil, telemetry.Config{TracerProvider: provider})
	require.NoError(t, err)
	ctx, request := provider.Tracer("shop").Start(t.Context(), "POST /orders")
	require.NoError(t, o.Put(ctx, testenv.Event("1", "x")))
	stop := testenv.Relay(t, o, sink, outbox.RelayConfig{Observer: observer})
	m := sink.Await(t, 1)[0]
	stop()
	_, span := observer.StartProcess(t.Context(), m.Topic, m.ID, m.Metadata)
	span.End()

	send, process := spans.Ended()[0], spans.Ended()[1]
	require.Equal(t, []string{"send orders", "process orders"}, []string{send.Name(), process.Name()})
	require.Equal(t, []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindConsumer}, []trace.SpanKind{send.SpanKind(), process.SpanKind()})
	require.Equal(t, request.SpanContext().SpanID(), send.Parent().SpanID())
	require.Equal(t, send.SpanContext().SpanID(), process.Parent().SpanID())
	require.Equal(t, request.SpanContext().TraceID(), process.SpanContext().TraceID())
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	o, reader := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), sdkmetric.NewManualReader()
	observer, err := telemetry.New(o, telemetry.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	require.NoError(t, err)
	for i := range 151 {
		require.NoError(t, o.Put(t.Context(), testenv.To("topic"+strconv.Itoa(i), testenv.Event(strconv.Itoa(i), ""))...))
	}
	testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
		if m.Key.ID == "7" {
			return outbox.Permanent(errors.New("no"))
		}
		return nil
	}), outbox.RelayConfig{Observer: observer})
	testenv.AwaitCount(t, o, outbox.Pending, 0)

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	totals := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				totals[m.Name] += int64(point.Count)
			}
		}
		require.LessOrEqual(t, len(points), 101)
		for _, point := range points {
			totals[m.Name] += point.Value
		}
	}
	require.Equal(t, map[string]int64{
		"gormbox.publishes": 150, "gormbox.delivery.duration": 150, "gormbox.publish.failures": 1, "gormbox.dead_letters": 1,
		"gormbox.topic.events": 1, "gormbox.topic.health": 1,
		"gormbox.events": 1, "gormbox.events.lost": 0, "gormbox.partitions.owned": 1, "gormbox.partitions.unowned": 0,
	}, totals)
}

// fixedStatus is an outbox whose status a test sets.
type fixedStatus struct {
	outbox.Admin
	status outbox.Status
}

func (f *fixedStatus) Status(context.Context) (outbox.Status, error) { return f.status, nil }

func TestTopicGaugesNameTroubleWithinABound(t *testing.T) {
	admin, reader := &fixedStatus{}, sdkmetric.NewManualReader()
	_, err := telemetry.New(admin, telemetry.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	require.NoError(t, err)
	held := func(health outbox.TopicHealth, topics ...string) map[string]int64 {
		admin.status.Topics = nil
		for _, topic := range topics {
			admin.status.Topics = append(admin.status.Topics,
				outbox.TopicStatus{Topic: topic, Health: health, Counts: map[outbox.State]outbox.Count{outbox.Held: {N: 2}}})
		}
		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &collected))
		byLabel := map[string]int64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if m.Name == "gormbox.topic.events" {
				for _, point := range m.Data.(metricdata.Gauge[int64]).DataPoints {
					topic, _ := point.Attributes.Value("topic")
					byLabel[topic.AsString()] += point.Value
				}
			}
		}
		return byLabel
	}
	for _, health := range []outbox.TopicHealth{outbox.TopicFlowing, outbox.TopicFailing} {
		for i := range 100 {
			topic := string(health) + strconv.Itoa(i)
			require.Equal(t, map[string]int64{topic: 2}, held(health, topic))
		}
		require.Equal(t, map[string]int64{"_other": 4}, held(health, "a", "b"))
	}
}
