package watermilladapter_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/libtnb/sqlite"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/rabbitmq"
)

type order struct {
	outbox.Recorder
	ID      uint
	Version int
}

var errRollBack = errors.New("rolled back on purpose")

// change adds events to an order, each with the version that it brings.
func change(tx *gorm.DB, id, events int, rollBack bool) error {
	var o order
	if err := tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).First(&o, id).Error; err != nil {
		return err
	}
	for range events {
		o.Version++
		o.Record(outbox.Raw{Name: "order.changed", Payload: fmt.Append(nil, o.Version, rollBack)})
	}
	if err := tx.Save(&o).Error; err != nil || !rollBack {
		return err
	}
	return errRollBack
}

func TestLongFromSaveToRabbitMQ(t *testing.T) {
	const orders, transactions, perTransaction = 200, 2000, 4
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db, topic := d.Gorm(t, gorm.Config{}), testenv.Name("orders")
		config := amqp.NewDurableQueueConfig(testenv.URL(t, testenv.RabbitMQ))
		config.Consume.Qos.PrefetchCount = 500
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{Topic: func(*outbox.Message) string { return topic }})))
		store, err := gormplugin.Store(db)
		require.NoError(t, err)
		require.NoError(t, errors.Join(store.Migrate(t.Context()), db.AutoMigrate(&order{})))
		all := make([]order, orders)
		require.NoError(t, db.Create(&all).Error)

		subscriber, err := amqp.NewSubscriber(config, watermill.NopLogger{})
		require.NoError(t, err)
		sink := testenv.Consume(t, subscriber, topic)
		for range 2 {
			publisher, err := rabbitmq.NewPublisher(config, nil)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, publisher.Close()) })
			testenv.Forward(t, store, publisher, watermilladapter.Config{})
		}

		var (
			writers errgroup.Group
			started atomic.Int32
		)
		if d.Kind == testenv.SQLite { // Its lock has no queue, so busy writers can starve one another.
			pool, err := db.DB()
			require.NoError(t, err)
			pool.SetMaxOpenConns(1)
		}
		for writer := range uint64(8) {
			dice := rand.New(rand.NewPCG(writer, 0))
			writers.Go(func() error {
				for n := started.Add(1); n <= transactions; n = started.Add(1) {
					err := db.Transaction(func(tx *gorm.DB) error { return change(tx, 1+dice.IntN(orders), perTransaction, n%10 == 0) })
					if err != nil && !errors.Is(err, errRollBack) {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, writers.Wait())

		require.NoError(t, db.Find(&all).Error)
		want := map[string][]string{}
		for _, o := range all {
			for version := range o.Version {
				want[fmt.Sprint(o.ID)] = append(want[fmt.Sprint(o.ID)], fmt.Sprint(version+1, false))
			}
		}
		testenv.AwaitCount(t, store, outbox.Pending, 0)
		require.Len(t, sink.Await(t, transactions*perTransaction*9/10), transactions*perTransaction*9/10)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestSQLiteWithItsDefaultSettings(t *testing.T) {
	db, err := gorm.Open(sqlite.Open(filepath.Join(t.TempDir(), "app.db")))
	require.NoError(t, err)
	require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
	store, err := gormplugin.Store(db)
	require.NoError(t, err)
	require.NoError(t, errors.Join(store.Migrate(t.Context()), db.AutoMigrate(&order{})))
	sink, o := &testenv.Sink{}, &order{}
	testenv.Relay(t, store, sink, outbox.RelayConfig{})
	for range 200 {
		o.Version++
		o.Record(outbox.Raw{Name: "order.changed"})
		require.NoError(t, db.Save(o).Error)
		time.Sleep(2 * time.Millisecond)
	}
	require.Len(t, sink.Await(t, 200), 200)
}
