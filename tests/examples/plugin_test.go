package examples

import (
	"context"
	"fmt"
	"log"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
)

type Invoice struct {
	outbox.Recorder
	ID     uint
	Status string
}

type InvoiceSent struct {
	InvoiceID uint `json:"invoice_id" outbox:"id"`
}

func (InvoiceSent) EventName() string { return "invoice.sent" }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func exampleDB() *gorm.DB {
	db := must(gorm.Open(sqlite.Open(":memory:")))
	must(db.DB()).SetMaxOpenConns(1)
	must(db, db.Use(gormplugin.New(gormplugin.Config{})))
	must(db, must(gormplugin.Store(db)).Migrate(context.Background()))
	return must(db, db.AutoMigrate(&Invoice{}))
}

func printOutbox(db *gorm.DB) {
	for _, m := range must(gormplugin.Stored(db)(context.Background())) {
		fmt.Println(m.Topic, m.Key.ID, m.EventType, string(m.Payload))
	}
}

func Example_save() {
	db := exampleDB()
	invoice := &Invoice{Status: "sent"}
	invoice.Record(InvoiceSent{})
	must(db, db.Save(invoice).Error)
	printOutbox(db)
	// Output: invoices 1 invoice.sent {"invoice_id":1}
}

func Example_emit() {
	db := exampleDB()
	must(db, db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec("INSERT INTO invoices (id, status) VALUES (7, 'sent')").Error; err != nil {
			return err
		}
		return gormplugin.Emit(tx, InvoiceSent{}, outbox.Aggregate("invoices", "7"))
	}))
	printOutbox(db)
	// Output: invoices 7 invoice.sent {"invoice_id":7}
}

func Example_for() {
	db, invoice := exampleDB(), &Invoice{Status: "draft"}
	must(db, db.Create(invoice).Error)
	invoice.Record(InvoiceSent{})
	must(gorm.G[Invoice](db, gormplugin.For(invoice)).Where("status = ?", "draft").Update(context.Background(), "status", "sent"))
	printOutbox(db)
	// Output: invoices 1 invoice.sent {"invoice_id":1}
}
