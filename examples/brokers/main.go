// Brokers sends one event through whichever broker a URL names:
//
//	go run ./examples/brokers nats://localhost:4222
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: brokers amqp://… | kafka://… | nats://… | redis://…")
	}
	ctx, db, url := context.Background(), demo.Database(), os.Args[1]
	publisher := demo.Must(broker.NewPublisher(url, nil))
	forwarder := demo.Must(watermilladapter.NewForwarder(demo.Outbox(db), publisher, watermilladapter.Config{}))
	go func() { demo.Check(forwarder.Run(ctx)) }()

	subscriber := demo.Must(broker.NewSubscriber(url, "example", nil))
	messages := demo.Must(subscriber.Subscribe(ctx, "greetings"))
	demo.Check(gormplugin.EmitAlone(db, outbox.Raw{Name: "greetings", Payload: []byte("hello")}))
	msg := <-messages
	fmt.Printf("received %s\n", msg.Payload)
	msg.Ack()
	demo.Check(subscriber.Close())
}
