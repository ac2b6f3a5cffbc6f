// Package domain has the business rules. It knows nothing of tables or of GORM's API.
package domain

import (
	"errors"

	"github.com/gormbox/gormbox/outbox"
)

// OrderPlaced is an order's first event.
type OrderPlaced struct {
	OrderID uint `json:"order_id" outbox:"id"`
	Cents   int  `json:"cents"`
}

// EventName implements [outbox.Event].
func (OrderPlaced) EventName() string { return "order.placed" }

// OrderPaid says that an order was paid in full.
type OrderPaid struct {
	OrderID uint   `json:"order_id" outbox:"id"`
	Card    string `json:"card"`
}

// EventName implements [outbox.Event].
func (OrderPaid) EventName() string { return "order.paid" }

// Order is an aggregate. Its ID is zero until it is saved.
type Order struct {
	outbox.Recorder
	ID    uint
	cents int
	paid  bool
}

// Place makes a new order.
func Place(cents int) *Order {
	order := &Order{cents: cents}
	order.Record(OrderPlaced{Cents: cents})
	return order
}

// Restore rebuilds a saved order, and records nothing.
func Restore(id uint, cents int, paid bool) *Order { return &Order{ID: id, cents: cents, paid: paid} }

// Pay settles the order.
func (o *Order) Pay(card string) error {
	if o.paid {
		return errors.New("the order is paid already")
	}
	o.paid = true
	o.Record(OrderPaid{Card: card})
	return nil
}

// Cents returns the order's price.
func (o *Order) Cents() int { return o.cents }

// Paid reports whether the order is settled.
func (o *Order) Paid() bool { return o.paid }
