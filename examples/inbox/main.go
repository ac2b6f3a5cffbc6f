// Inbox delivers one message three times, and shows that it is booked once.
package main

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

type Booking struct {
	ID   uint
	Text string
}

func main() {
	db, broker := demo.Database(&Booking{}), demo.Broker()
	demo.Outbox(db) // Its migration makes the inbox's table too.

	in := demo.Must(inbox.New(db, inbox.Config{}))
	router := demo.Must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	router.AddMiddleware(in.Middleware)
	router.AddConsumerHandler("book", "payments", broker, func(msg *message.Message) error {
		return in.Tx(msg.Context()).Create(&Booking{Text: string(msg.Payload)}).Error
	})
	go func() { demo.Check(router.Run(context.Background())) }()
	<-router.Running()

	id := watermill.NewUUID()
	for range 3 {
		demo.Check(broker.Publish("payments", message.NewMessage(id, []byte("42.00"))))
	}
	var bookings int64
	demo.Check(db.Model(&Booking{}).Count(&bookings).Error)
	fmt.Println("3 deliveries,", bookings, "booking")
}
