// This is ../before, converted by docs/adoption.md. Its consumers get the same topic and payload.
package main

import (
	"context"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
)

type User struct {
	outbox.Recorder
	ID   uint
	Plan string
}

type SignedUp struct {
	UserID uint   `json:"user_id" outbox:"id"`
	Plan   string `json:"plan"`
}

func (SignedUp) EventName() string { return "user.signed_up" }

func signUp(db *gorm.DB, plan string) error {
	user := &User{Plan: plan}
	user.Record(SignedUp{Plan: plan})
	return db.Create(user).Error
}

func main() {
	ctx, db, broker := context.Background(), demo.Database(&User{}), demo.Broker()
	messages := demo.Must(broker.Subscribe(ctx, "users"))

	// The set-up, in five lines.
	demo.Check(db.Use(gormplugin.New(gormplugin.Config{})))
	store := demo.Must(gormplugin.Store(db))
	demo.Check(store.Migrate(ctx))
	forwarder := demo.Must(watermilladapter.NewForwarder(store, broker, watermilladapter.Config{}))
	go func() { demo.Check(forwarder.Run(ctx)) }()

	demo.Check(signUp(db, "pro"))
	fmt.Printf("received %s\n", (<-messages).Payload)
}
