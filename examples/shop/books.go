package main

import (
	"encoding/json"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// Payment is a line in the books.
type Payment struct {
	ID, OrderID uint
	Cents       int
}

// newBookkeeper returns a consumer that books each payment once, however often its event arrives.
func newBookkeeper(db *gorm.DB, brokerURL string) (*message.Router, error) {
	subscriber, err := broker.NewSubscriber(brokerURL, "books", nil)
	if err != nil {
		return nil, err
	}
	in, err := inbox.New(db, inbox.Config{})
	if err != nil {
		return nil, err
	}
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NewStdLogger(false, false))
	if err != nil {
		return nil, err
	}
	router.AddMiddleware(in.Middleware)
	router.AddConsumerHandler("books", "orders", subscriber, func(msg *message.Message) error {
		var paid OrderPaid
		if msg.Metadata[outbox.MetadataEventType] != paid.EventName() {
			return nil
		}
		if err := json.Unmarshal(msg.Payload, &paid); err != nil {
			return err
		}
		return in.Tx(msg.Context()).Create(&Payment{OrderID: paid.OrderID, Cents: paid.Cents}).Error
	})
	return router, nil
}
