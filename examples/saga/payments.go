package main

import (
	"context"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

const cardLimit = 50_000

type Payment struct {
	outbox.Recorder
	ID, OrderID uint
	Cents       int
	Declined    bool
}

func charge(orderID uint, cents int) *Payment {
	payment := &Payment{OrderID: orderID, Cents: cents, Declined: cents > cardLimit}
	if payment.Declined {
		payment.Record(PaymentDeclined{OrderID: orderID})
	} else {
		payment.Record(PaymentTaken{OrderID: orderID})
	}
	return payment
}

func addPaymentHandlers(consumer *inbox.Consumer) {
	// A declined card is an outcome, with an event. An error would have the handler tried again.
	inbox.Handle(consumer, "orders", func(ctx context.Context, tx *gorm.DB, placed OrderPlaced) error {
		if err := tx.Create(charge(placed.OrderID, placed.Cents)).Error; err != nil {
			return err
		}
		return noteStep(ctx, tx, placed.OrderID)
	})
	inbox.Handle(consumer, "orders", func(ctx context.Context, tx *gorm.DB, confirmed OrderConfirmed) error {
		return noteStep(ctx, tx, confirmed.OrderID)
	})
	inbox.Handle(consumer, "orders", func(ctx context.Context, tx *gorm.DB, cancelled OrderCancelled) error {
		return noteStep(ctx, tx, cancelled.OrderID)
	})
}
