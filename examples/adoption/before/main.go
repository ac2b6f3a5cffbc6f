// This service publishes after its commit, so a crash between the two loses the event. ../after fixes that.
package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/examples/demo"
)

type User struct {
	ID   uint
	Plan string
}

type SignedUp struct {
	UserID uint   `json:"user_id"`
	Plan   string `json:"plan"`
}

func signUp(db *gorm.DB, publisher message.Publisher, plan string) error {
	user := &User{Plan: plan}
	if err := db.Create(user).Error; err != nil {
		return err
	}
	payload, err := json.Marshal(SignedUp{UserID: user.ID, Plan: plan})
	if err != nil {
		return err
	}
	return publisher.Publish("users", message.NewMessage(watermill.NewUUID(), payload))
}

func main() {
	ctx, db, broker := context.Background(), demo.Database(&User{}), demo.Broker()
	messages := demo.Must(broker.Subscribe(ctx, "users"))

	go func() { demo.Check(signUp(db, broker, "pro")) }()
	fmt.Printf("received %s\n", (<-messages).Payload)
}
