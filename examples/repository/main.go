// This keeps GORM out of the domain: a repository maps each order to a row, and stores its events with that row.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/examples/repository/domain"
	"github.com/gormbox/gormbox/examples/repository/storage"
	"github.com/gormbox/gormbox/watermilladapter"
)

// pay saves the payment and then charges the card. A failed charge takes back the row's change and its event.
func pay(ctx context.Context, orders storage.Orders, id uint, card string) error {
	return orders.Change(ctx, id, func(orders storage.Orders, order *domain.Order) error {
		if err := order.Pay(card); err != nil {
			return err
		}
		if err := orders.Save(ctx, order); err != nil {
			return err
		}
		return charge(card)
	})
}

func charge(card string) error {
	if card == "expired" {
		return errors.New("the card was declined")
	}
	return nil
}

func main() {
	ctx, db, broker := context.Background(), demo.Database(&storage.OrderRow{}), demo.Broker()
	store, orders := demo.Outbox(db), storage.Orders{DB: db}

	order := domain.Place(4200)
	demo.Check(orders.Save(ctx, order))
	fmt.Println("rolled back a payment:", pay(ctx, orders, order.ID, "expired"))
	demo.Check(pay(ctx, orders, order.ID, "valid"))

	messages := demo.Must(broker.Subscribe(ctx, "orders"))
	forwarder := demo.Must(watermilladapter.NewForwarder(store, broker, watermilladapter.Config{}))
	go func() { demo.Check(forwarder.Run(ctx)) }()
	for range 2 {
		msg := <-messages
		fmt.Printf("received %s\n", msg.Payload)
		msg.Ack()
	}
}
