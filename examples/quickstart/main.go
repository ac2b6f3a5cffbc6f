// Quickstart saves two orders on SQLite, rolls one back, and prints the events that arrive.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
)

type Order struct {
	outbox.Recorder
	ID     uint
	Status string
}

type OrderPlaced struct {
	OrderID  uint   `json:"order_id" outbox:"id"`
	Customer string `json:"customer"`
}

type OrderPaid struct {
	OrderID uint `json:"order_id" outbox:"id"`
	Cents   int  `json:"cents"`
}

func (OrderPlaced) EventName() string { return "order.placed" }
func (OrderPaid) EventName() string   { return "order.paid" }

func paidOrder(customer string, cents int) *Order {
	order := &Order{Status: "paid"}
	order.Record(OrderPlaced{Customer: customer})
	order.Record(OrderPaid{Cents: cents})
	return order
}

func main() {
	ctx, stop := context.WithCancel(context.Background())
	db, err := gorm.Open(sqlite.Open(":memory:"))
	check(err)
	pool, err := db.DB()
	check(err)
	pool.SetMaxOpenConns(1) // Each connection would have a memory of its own.

	check(db.Use(gormplugin.New(gormplugin.Config{})))
	store, err := gormplugin.Store(db)
	check(err)
	check(store.Migrate(ctx))
	check(db.AutoMigrate(&Order{}))

	broker := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
	messages, err := broker.Subscribe(context.Background(), "orders")
	check(err)
	forwarder, err := watermilladapter.NewForwarder(store, broker, watermilladapter.Config{})
	check(err)
	go func() {
		check(forwarder.Run(ctx))
		check(broker.Close())
	}()

	err = db.Transaction(func(tx *gorm.DB) error {
		check(tx.Save(paidOrder("rolled back", 100)).Error)
		return errors.New("the card was declined")
	})
	fmt.Println("rolled back an order:", err)
	check(db.Save(paidOrder("committed", 4200)).Error)
	fmt.Println("committed an order")

	for msg := range messages {
		fmt.Printf("received %s %s\n", msg.Metadata[outbox.MetadataEventType], msg.Payload)
		msg.Ack()
		if msg.Metadata[outbox.MetadataEventType] == "order.paid" {
			stop()
		}
	}
	stop()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
