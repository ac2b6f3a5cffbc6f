// Command actor is a writer or a consumer of the fault suite. It goes on through every error.
//
//	actor write DATABASE ACCOUNTS HOLD    it rests while the file HOLD exists
//	actor consume DATABASE BROKER
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/dsn"
	"github.com/gormbox/gormbox/tests/chaos"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// insist repeats work until it succeeds.
func insist(work func() error) {
	for err := work(); err != nil; err = work() {
		log.Print(err)
		time.Sleep(200 * time.Millisecond)
	}
}

func main() {
	var db *gorm.DB
	insist(func() (err error) {
		db, err = gorm.Open(must(dsn.Parse(os.Args[2])).Dialector(), &gorm.Config{Logger: logger.Discard})
		return err
	})
	if os.Args[1] == "consume" {
		consume(db, os.Args[3])
		return
	}
	must(0, db.Use(gormplugin.New(gormplugin.Config{})))
	for accounts := must(strconv.Atoi(os.Args[3])); ; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(os.Args[4]); err != nil {
			insist(func() error { return write(db, 1+rand.IntN(accounts)) })
		}
	}
}

var errRollBack = errors.New("rolled back on purpose")

// write adds up to 40 events to an account, and rolls back one time in ten. One event in 50 moves money.
func write(db *gorm.DB, id int) error {
	err := db.Transaction(func(tx *gorm.DB) error {
		var account chaos.Account
		if err := tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).First(&account, id).Error; err != nil {
			return err
		}
		for range 1 + rand.IntN(40) {
			event := chaos.Changed{Account: id, Version: account.Version + 1, Nonce: rand.Int64N(1 << 40)}
			if rand.IntN(50) == 0 {
				event.Cents = 1 + rand.Int64N(10_000)
			}
			account.Version, account.Checksum, account.Cents = event.Version, account.Checksum+event.Nonce, account.Cents+event.Cents
			account.Record(event)
		}
		if err := tx.Save(&account).Error; err != nil || rand.IntN(10) > 0 {
			return err
		}
		return errRollBack
	})
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

// consume prints each delivery before it acknowledges it, and books the money through the inbox.
func consume(db *gorm.DB, brokerURL string) {
	in := must(inbox.New(db, inbox.Config{}))
	var messages <-chan *message.Message
	insist(func() error {
		subscriber, err := subscribe(brokerURL)
		if err == nil {
			messages, err = subscriber.Subscribe(context.Background(), "accounts")
		}
		return err
	})
	for msg := range messages {
		var event chaos.Changed
		must(0, json.Unmarshal(msg.Payload, &event))
		must(fmt.Printf("%s\n", msg.Payload))
		if event.Cents > 0 {
			insist(func() error {
				return in.Process(context.Background(), "totals", msg.UUID, func(tx *gorm.DB) error {
					return tx.Model(&chaos.Total{ID: event.Account}).Update("cents", gorm.Expr("cents + ?", event.Cents)).Error
				})
			})
		}
		msg.Ack()
	}
}

func subscribe(brokerURL string) (message.Subscriber, error) {
	if !strings.HasPrefix(brokerURL, "amqp") {
		return broker.NewSubscriber(brokerURL, "checker", nil)
	}
	config := amqp.NewDurableQueueConfig(brokerURL)
	config.Consume.Qos.PrefetchCount = 200
	config.Connection.Reconnect = &amqp.ReconnectConfig{BackoffInitialInterval: 200 * time.Millisecond, BackoffMultiplier: 1, BackoffMaxInterval: time.Second}
	return amqp.NewSubscriber(config, watermill.NopLogger{})
}
