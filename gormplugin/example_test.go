package gormplugin_test

import (
	"context"
	"log"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
)

// db is the application's database, from gorm.Open.
var db *gorm.DB

type Invoice struct {
	outbox.Recorder
	ID     uint
	Status string
}

type InvoiceSent struct {
	InvoiceID uint `json:"invoice_id" outbox:"id"`
}

func (InvoiceSent) EventName() string { return "invoice.sent" }

func Example() {
	if err := db.Use(gormplugin.New(gormplugin.Config{})); err != nil {
		log.Fatal(err)
	}
	store, err := gormplugin.Store(db)
	if err != nil {
		log.Fatal(err)
	}
	if err := store.Migrate(context.Background()); err != nil {
		log.Fatal(err)
	}

	invoice := &Invoice{Status: "sent"}
	invoice.Record(InvoiceSent{})
	if err := db.Save(invoice).Error; err != nil { // Stores the row and the event, or neither.
		log.Fatal(err)
	}
}

func ExampleEmit() {
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec("INSERT INTO invoices (id, status) VALUES (7, 'sent')").Error; err != nil {
			return err
		}
		return gormplugin.Emit(tx, InvoiceSent{}, outbox.Aggregate("invoices", "7"))
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleFor() {
	invoice := &Invoice{ID: 1, Status: "draft"}
	invoice.Record(InvoiceSent{})
	_, err := gorm.G[Invoice](db, gormplugin.For(invoice)).Where("status = ?", "draft").Update(context.Background(), "status", "sent")
	if err != nil {
		log.Fatal(err)
	}
}
