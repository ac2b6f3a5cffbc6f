// Saga runs an order service and a payment service, which know each other only by their events.
// One order is paid and confirmed, and one is declined and cancelled. A URL moves it to a broker:
//
//	go run ./examples/saga
//	go run ./examples/saga --broker nats://localhost:4222
//
// With a broker, each service could be a program with its own database and forwarder.
package main

import (
	"context"
	"flag"
	"sync"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

func main() {
	url := flag.String("broker", "local://", "amqp://…, kafka://…, nats://…, redis://… or local://")
	flag.Parse()
	db := demo.Database(&Order{}, &Payment{}, &Step{})
	publisher, source := demo.Must(broker.NewPublisher(*url, nil)), demo.Must(broker.NewSource(*url, nil))
	defer publisher.Close()
	defer source.Close()

	forwarder := demo.Must(watermilladapter.NewForwarder(demo.Outbox(db), publisher, watermilladapter.Config{}))
	orders := demo.Must(inbox.NewConsumer(db, source, inbox.ConsumerConfig{Group: "order-service"}))
	payments := demo.Must(inbox.NewConsumer(db, source, inbox.ConsumerConfig{Group: "payment-service"}))
	addOrderHandlers(orders)
	addPaymentHandlers(payments)

	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { demo.Check(forwarder.Run(ctx)) })
	running.Go(func() { demo.Check(orders.Run(ctx)) })
	running.Go(func() { demo.Check(payments.Run(ctx)) })

	for _, cents := range []int{4200, 99_000} {
		order := placeOrder(cents)
		demo.Check(db.Create(order).Error)
		printSaga(db, order.ID)
	}
	stop()
	running.Wait()
}
