package main

// The order service's events go to the topic "orders".
type (
	OrderPlaced struct {
		OrderID uint `json:"order_id" outbox:"id"`
		Cents   int  `json:"cents"`
	}
	OrderConfirmed struct {
		OrderID uint `json:"order_id"`
	}
	OrderCancelled struct {
		OrderID uint `json:"order_id"`
	}
)

// The payment service's events go to the topic "payments".
type (
	PaymentTaken struct {
		OrderID uint `json:"order_id"`
	}
	PaymentDeclined struct {
		OrderID uint `json:"order_id"`
	}
)

func (OrderPlaced) EventName() string     { return "order.placed" }
func (OrderConfirmed) EventName() string  { return "order.confirmed" }
func (OrderCancelled) EventName() string  { return "order.cancelled" }
func (PaymentTaken) EventName() string    { return "payment.taken" }
func (PaymentDeclined) EventName() string { return "payment.declined" }
