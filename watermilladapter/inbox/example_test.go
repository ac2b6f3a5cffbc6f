package inbox_test

import (
	"context"
	"log"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// db is the application's database, with the plugin registered and its store migrated.
var db *gorm.DB

func ExampleInbox_Process() {
	in, err := inbox.New(db, inbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 { // Three deliveries of one message make one booking.
		err := in.Process(context.Background(), "books", "message-1", func(tx *gorm.DB) error {
			return tx.Exec("INSERT INTO bookings (cents) VALUES (4200)").Error
		})
		if err != nil {
			log.Fatal(err)
		}
	}
}
