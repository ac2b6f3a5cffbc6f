package main

import (
	"context"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

type Order struct {
	outbox.Recorder
	ID     uint
	Status string
	Cents  int
}

func placeOrder(cents int) *Order {
	order := &Order{Status: "placed", Cents: cents}
	order.Record(OrderPlaced{Cents: cents})
	return order
}

func (o *Order) Confirm() {
	o.Status = "confirmed"
	o.Record(OrderConfirmed{OrderID: o.ID})
}

func (o *Order) Cancel() {
	o.Status = "cancelled"
	o.Record(OrderCancelled{OrderID: o.ID})
}

func addOrderHandlers(consumer *inbox.Consumer) {
	inbox.Handle(consumer, "payments", func(ctx context.Context, tx *gorm.DB, taken PaymentTaken) error {
		return changeOrder(ctx, tx, taken.OrderID, (*Order).Confirm)
	})
	inbox.Handle(consumer, "payments", func(ctx context.Context, tx *gorm.DB, declined PaymentDeclined) error {
		return changeOrder(ctx, tx, declined.OrderID, (*Order).Cancel)
	})
}

func changeOrder(ctx context.Context, tx *gorm.DB, id uint, change func(*Order)) error {
	var order Order
	if err := tx.First(&order, id).Error; err != nil {
		return err
	}
	change(&order)
	if err := tx.Save(&order).Error; err != nil {
		return err
	}
	return noteStep(ctx, tx, id)
}
