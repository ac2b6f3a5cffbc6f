package telemetry

import (
	"context"
	"maps"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormbox/gormbox/outbox"
)

// start begins a span under the trace context in metadata, named and described by the messaging conventions.
func (t *Telemetry) start(ctx context.Context, operation string, kind trace.SpanKind, topic, id string, metadata map[string]string) (context.Context, trace.Span) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(metadata))
	return t.tracer.Start(ctx, operation+" "+topic, trace.WithSpanKind(kind), trace.WithAttributes(
		attribute.String("messaging.system", t.system),
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operation),
		attribute.String("messaging.destination.name", topic),
		attribute.String("messaging.message.id", id),
	))
}

// startSend continues the write's trace, and makes the send span the consumer's parent.
func (t *Telemetry) startSend(ctx context.Context, m *outbox.Message) (context.Context, trace.Span) {
	ctx, span := t.start(ctx, "send", trace.SpanKindProducer, m.Topic, m.ID, m.Metadata)
	if span.IsRecording() {
		metadata := propagation.MapCarrier{}
		maps.Copy(metadata, m.Metadata)
		propagation.TraceContext{}.Inject(ctx, metadata)
		m.Metadata = metadata
	}
	return ctx, span
}

func endSend(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(errorType(err))
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// endProcess leaves out the error's text, since a handler's can quote the payload.
func endProcess(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(errorType(err))
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// StartProcess begins a consumer's span for a message, in the trace of the write that stored it. End the span after handling.
// The observer of [Telemetry.Consumer] does both for an inbox.Consumer.
func (t *Telemetry) StartProcess(ctx context.Context, topic, messageID string, metadata map[string]string) (context.Context, trace.Span) {
	return t.start(ctx, "process", trace.SpanKindConsumer, topic, messageID, metadata)
}
