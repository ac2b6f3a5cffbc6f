package examples

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/sqlite"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
)

// This outbox does without GORM.
func Example_forwarder() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db := must(sql.Open("sqlite", ":memory:"))
	db.SetMaxOpenConns(1)
	store := must(dialects.New(db, sqlite.Dialect(), dialects.Config{}))
	must(store, store.Migrate(ctx))

	tx := must(db.Begin())
	event := outbox.Raw{Name: "door.opened", Payload: []byte("front")}
	must(tx, errors.Join(store.Append(ctx, tx, event, outbox.Aggregate("doors", "1")), tx.Commit()))

	broker := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
	messages := must(broker.Subscribe(ctx, "doors"))
	go func() {
		msg := <-messages
		fmt.Println(msg.Metadata[outbox.MetadataEventType], string(msg.Payload))
		msg.Ack()
		stop()
	}()
	fmt.Println(must(watermilladapter.NewForwarder(store, broker, watermilladapter.Config{})).Run(ctx))
	// Output:
	// door.opened front
	// <nil>
}
