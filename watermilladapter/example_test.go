package watermilladapter_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/watermilladapter"
)

var (
	store     *dialects.Store   // from gormplugin.Store or dialects.New
	publisher message.Publisher // from a broker's package, such as rabbitmq
)

func ExampleForwarder() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	forwarder, err := watermilladapter.NewForwarder(store, publisher, watermilladapter.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := forwarder.Run(ctx); err != nil { // It is nil after a clean stop.
		log.Fatal(err)
	}
}
