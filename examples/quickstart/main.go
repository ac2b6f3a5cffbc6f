// Quickstart takes an event from Save to its handler, on SQLite and without a broker.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

type Order struct {
	outbox.Recorder
	ID     uint
	Status string
}

type OrderPaid struct {
	OrderID uint `json:"order_id" outbox:"id"`
	Cents   int  `json:"cents"`
}

func (OrderPaid) EventName() string { return "order.paid" }

func paidOrder(cents int) *Order {
	order := &Order{Status: "paid"}
	order.Record(OrderPaid{Cents: cents})
	return order
}

func main() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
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

	// An order and its event are stored together, or not at all.
	err = db.Transaction(func(tx *gorm.DB) error {
		check(tx.Save(paidOrder(100)).Error)
		return errors.New("the card was declined")
	})
	fmt.Println("rolled back an order:", err)
	check(db.Save(paidOrder(4200)).Error)
	fmt.Println("committed an order")

	// The topic is the entity's table. What a handler writes through its transaction commits once for each event.
	consumer, err := inbox.NewConsumer(db, local.NewSource(), inbox.ConsumerConfig{Group: "books"})
	check(err)
	inbox.Handle(consumer, "orders", func(_ context.Context, _ *gorm.DB, paid OrderPaid) error {
		fmt.Printf("received order.paid %+v\n", paid)
		stop()
		return nil
	})

	forwarder, err := watermilladapter.NewForwarder(store, local.NewPublisher(), watermilladapter.Config{})
	check(err)
	go func() { check(forwarder.Run(ctx)) }()
	check(consumer.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
