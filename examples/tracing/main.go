// Tracing follows one trace from a request, through the outbox, to the consumer.
package main

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/telemetry"
	"github.com/gormbox/gormbox/watermilladapter"
)

type Order struct {
	outbox.Recorder
	ID uint
}

func main() {
	spans := tracetest.NewSpanRecorder() // A service has an exporter here.
	otel.SetTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))
	db, broker := demo.Database(&Order{}), demo.Broker()
	store := demo.Outbox(db)
	messages := demo.Must(broker.Subscribe(context.Background(), "orders"))
	observer := demo.Must(telemetry.New(store, telemetry.Config{}))
	forwarder := demo.Must(watermilladapter.NewForwarder(store, broker, watermilladapter.Config{Relay: outbox.RelayConfig{Observer: observer}}))

	// The write takes the trace from its context.
	ctx, request := otel.Tracer("shop").Start(context.Background(), "POST /orders")
	order := &Order{}
	order.Record(outbox.Raw{Name: "order.placed"})
	demo.Check(db.WithContext(ctx).Create(order).Error)
	request.End()

	running, stop := context.WithCancel(context.Background())
	go func() {
		msg := <-messages
		_, span := observer.StartProcess(msg.Context(), "orders", msg.UUID, msg.Metadata)
		span.End()
		msg.Ack()
		stop()
	}()
	demo.Check(forwarder.Run(running))
	for _, span := range spans.Started() {
		fmt.Printf("%s (same trace: %t)\n", span.Name(), span.SpanContext().TraceID() == request.SpanContext().TraceID())
	}
}
