package outbox_test

import (
	"fmt"

	"github.com/gormbox/gormbox/outbox"
)

type InvoiceSent struct {
	InvoiceID int    `json:"invoice_id" outbox:"id"`
	To        string `json:"to"`
}

func (InvoiceSent) EventName() string { return "invoice.sent" }

func ExampleNewMessage() {
	m, err := outbox.NewMessage(InvoiceSent{To: "accounts"}, outbox.Aggregate("invoices", "7"), outbox.Metadata("channel", "post"))
	fmt.Println(m.TopicOrDefault(), string(m.Payload), m.Metadata, err)
	// Output: invoices {"invoice_id":7,"to":"accounts"} map[channel:post] <nil>
}
