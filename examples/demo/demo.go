// Package demo holds the plumbing that the small examples share. It can be imported, so that an example
// runs wherever it is copied, but it is no part of the API and may change.
package demo

import (
	"context"
	"log"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/gormplugin"
)

// Check ends the program after an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must returns a value, or ends the program.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Database returns a SQLite database in memory, with tables for the models.
func Database(models ...any) *gorm.DB {
	db := Must(gorm.Open(sqlite.Open(":memory:")))
	Must(db.DB()).SetMaxOpenConns(1) // Each connection would have a memory of its own.
	Check(db.AutoMigrate(models...))
	return db
}

// Outbox registers the plugin, and returns its migrated store.
func Outbox(db *gorm.DB) *dialects.Store {
	Check(db.Use(gormplugin.New(gormplugin.Config{})))
	store := Must(gormplugin.Store(db))
	Check(store.Migrate(context.Background()))
	return store
}

// Broker returns a pub/sub inside the process.
func Broker() *gochannel.GoChannel {
	return gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
}
