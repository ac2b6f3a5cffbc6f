package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// Payment is a line in the books.
type Payment struct {
	ID, OrderID uint
	Cents       int
}

// newBookkeeper returns a consumer that books each payment once, however often its event arrives. It skips other events.
func newBookkeeper(db *gorm.DB, source message.Subscriber) (*inbox.Consumer, error) {
	consumer, err := inbox.NewConsumer(db, source, inbox.ConsumerConfig{Group: "books"})
	if err != nil {
		return nil, err
	}
	inbox.Handle(consumer, "orders", func(_ context.Context, tx *gorm.DB, paid OrderPaid) error {
		return tx.Create(&Payment{OrderID: paid.OrderID, Cents: paid.Cents}).Error
	})
	return consumer, nil
}
