// Shop is an order service with a consumer. Flags choose the database and the broker:
//
//	go run ./examples/shop --database postgres://localhost/shop --broker amqp://localhost
//	curl -X POST 'localhost:8080/orders?cents=4200'
//	curl -X POST localhost:8080/orders/1/pay
//	curl localhost:8080/revenue
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func main() {
	databaseURL := flag.String("database", "sqlite:shop.db", "postgres://…, mysql://… or sqlite:FILE")
	brokerURL := flag.String("broker", "local://", "amqp://…, kafka://…, nats://…, redis://… or local://")
	address := flag.String("listen", "127.0.0.1:8080", "the address of the HTTP service")
	flag.Parse()
	if err := run(*databaseURL, *brokerURL, *address); err != nil {
		log.Fatal(err)
	}
}

func run(databaseURL, brokerURL, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	driver, err := driverFor(databaseURL)
	if err != nil {
		return err
	}
	db, err := gorm.Open(driver)
	if err != nil {
		return err
	}
	if err := db.Use(gormplugin.New(gormplugin.Config{})); err != nil {
		return err
	}
	store, err := gormplugin.Store(db)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Migrate(ctx), db.AutoMigrate(&Order{}, &Payment{})); err != nil {
		return err
	}

	publisher, err := broker.NewPublisher(brokerURL, nil)
	if err != nil {
		return err
	}
	defer publisher.Close()
	forwarder, err := watermilladapter.NewForwarder(store, publisher, watermilladapter.Config{})
	if err != nil {
		return err
	}
	source, err := broker.NewSource(brokerURL, nil)
	if err != nil {
		return err
	}
	defer source.Close()
	books, err := newBookkeeper(db, source)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())

	server := &http.Server{Handler: routes(db), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return forwarder.Run(ctx) })
	group.Go(func() error { return books.Run(ctx) })
	group.Go(func() error {
		context.AfterFunc(ctx, func() { _ = server.Close() })
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}
