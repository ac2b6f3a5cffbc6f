package testenv

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

// RunGroup runs a consumer of the topic "orders" without a broker.
func RunGroup(t *testing.T, d Database, config inbox.ConsumerConfig, handle func(ctx context.Context, payload string) error) (stop func()) {
	db := d.Gorm(t, gorm.Config{})
	require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
	config.Logger, config.Concurrency, config.Retention = Quiet, 1, time.Hour
	consumer, err := inbox.NewConsumer(db, local.NewSource(), config)
	require.NoError(t, err)
	inbox.Handle(consumer, "orders", func(ctx context.Context, _ *gorm.DB, event outbox.Raw) error {
		return handle(ctx, string(event.Payload))
	}, inbox.Named("order.changed"))
	stop = Background(t, consumer.Run)
	Eventually(t, "the consumer is ready", func() bool { return consumer.Ready() == nil })
	return stop
}

// GroupOf returns the tools for a group that has run.
func GroupOf(t *testing.T, o Outbox, name string) outbox.Admin {
	group, err := o.Group(t.Context(), name)
	require.NoError(t, err)
	return group
}
