//go:build unix

// Command replica is a consumer of the fault suite. SIGUSR1 cuts its connections to the database, and SIGUSR2 those to the broker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/dsn"
	"github.com/gormbox/gormbox/outbox"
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

func main() {
	config := inbox.ConsumerConfig{MaxAttempts: 3, MaxBackoff: time.Second}
	databaseURL, brokerURL := flag.String("database", "", "its URL"), flag.String("broker", "", "its URL")
	flag.StringVar(&config.Group, "name", "", "the group and the topic")
	flag.DurationVar(&config.Lease, "lease", 0, "also the handler's timeout")
	flag.IntVar(&config.Concurrency, "concurrency", 0, "as in the consumer's config")
	flag.IntVar(&config.MaxBacklog, "backlog", 0, "as in the consumer's config")
	flag.Parse()
	config.Timeout = config.Lease

	db := must(gorm.Open(must(dsn.Parse(*databaseURL)).Dialector(), &gorm.Config{Logger: logger.Discard}))
	must(db.DB()).SetMaxIdleConns(2 * config.Concurrency)
	must(0, db.Use(gormplugin.New(gormplugin.Config{})))
	source := must(broker.NewSource(*brokerURL, watermill.NewSlogLogger(slog.Default())))
	consumer := must(inbox.NewConsumer(db, source, config))
	var poisons poisons
	inbox.Handle(consumer, config.Group, func(_ context.Context, tx *gorm.DB, event chaos.Posted) error {
		if err := chaos.Book(tx, event); err != nil {
			return err
		}
		return poisons.take(event)
	})

	cutOn(syscall.SIGUSR1, *databaseURL)
	cutOn(syscall.SIGUSR2, *brokerURL)
	go func() {
		for consumer.Ready() != nil {
			time.Sleep(20 * time.Millisecond)
		}
		fmt.Println("replica: ready")
	}()
	log.Fatal("the consumer has stopped: ", consumer.Run(context.Background()))
}

// poisons counts how often each event has failed in this process.
type poisons struct {
	mu     sync.Mutex
	failed map[chaos.Posted]int
}

func (p *poisons) take(event chaos.Posted) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failed[event] == event.Failures {
		return nil
	}
	if p.failed == nil {
		p.failed = map[chaos.Posted]int{}
	}
	p.failed[event]++
	fmt.Println("replica: poison", event.Poison)
	err := errors.New("poisoned")
	switch event.Poison {
	case chaos.Panics:
		panic(err)
	case chaos.IsPermanent:
		return outbox.Permanent(err)
	}
	return err
}
