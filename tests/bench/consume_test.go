package bench

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

const handlersAtOnce = 32

// books is the consuming side: a balance for each key, on a database that may be far away.
type books struct {
	database testenv.Database
	db       *gorm.DB
	handled  *counter
}

type balance struct {
	ID    int `gorm:"autoIncrement:false"`
	Cents int
}

func newBooks(t *testing.T, w workload, distance time.Duration) books {
	d := testenv.NewDatabase(t, w.database)
	d.Outbox(t)
	balances := make([]balance, w.keys)
	for i := range balances {
		balances[i].ID = i
	}
	near := d.Gorm(t, gorm.Config{})
	require.NoError(t, errors.Join(near.AutoMigrate(&balance{}), near.Create(balances).Error))
	d.URL = behind(t, d.URL, distance)
	db := d.Gorm(t, gorm.Config{})
	require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
	pool, err := db.DB()
	require.NoError(t, err)
	pool.SetMaxOpenConns(2 * handlersAtOnce)
	pool.SetMaxIdleConns(2 * handlersAtOnce)
	return books{d, db, newCounter(w, nil)}
}

// book is the handler of every contender.
func (b books) book(tx *gorm.DB, key string, event orderChanged) error {
	id, _ := strconv.Atoi(key) // The workload's keys are numbers.
	if err := tx.Exec("UPDATE balances SET cents = cents + 1 WHERE id = ?", id).Error; err != nil {
		return err
	}
	n, err := strconv.Atoi(event.Note[:numberWidth])
	b.handled.note(n)
	return err
}

func (b books) bookMessage(tx *gorm.DB, msg *message.Message) error {
	var event orderChanged
	if err := json.Unmarshal(msg.Payload, &event); err != nil {
		return err
	}
	return b.book(tx, msg.Metadata[outbox.MetadataAggregateID], event)
}

func (b books) requireEachOnce(t *testing.T, w workload) {
	var total int
	require.NoError(t, b.db.Raw("SELECT SUM(cents) FROM balances").Scan(&total).Error)
	require.Equal(t, w.events, total)
}

// enqueue puts a workload into its broker, and returns that one's URL.
func enqueue(t *testing.T, w workload) string {
	url := testenv.URL(t, w.broker)
	publisher, err := broker.NewPublisher(url, nil)
	require.NoError(t, err)
	defer publisher.Close()
	if w.broker == testenv.RabbitMQ {
		t.Cleanup(func() { deleteQueue(t, url, w.topic) })
	}
	var publishes errgroup.Group
	publishes.SetLimit(512)
	for batch := range w.batches() {
		for _, m := range batch {
			publishes.Go(func() error {
				testenv.Eventually(t, "it is published", func() bool { return publisher.Publish(w.topic, watermilladapter.NewMessage(&m)) == nil })
				return nil
			})
		}
	}
	require.NoError(t, publishes.Wait())
	return url
}

func (b books) consumer(t *testing.T, url, topic string) *inbox.Consumer {
	source, err := broker.NewSource(url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	consumer, err := inbox.NewConsumer(b.db, source, inbox.ConsumerConfig{Group: "books"})
	require.NoError(t, err)
	inbox.Handle(consumer, topic, func(ctx context.Context, tx *gorm.DB, event orderChanged) error {
		return b.book(tx, inbox.MessageOf(ctx).Key.ID, event)
	})
	return consumer
}

func consume(name string, w workload, distance time.Duration) contender {
	return contender{name, func(t *testing.T) []float64 {
		w := w.withDefaults()
		b := newBooks(t, w, distance)
		consumer := b.consumer(t, enqueue(t, w), w.topic)
		peakHeap := watchHeap(t)
		rate := b.handled.rate(t, 0, consumer.Run)
		b.requireEachOnce(t, w)
		return []float64{rate, peakHeap()}
	}}
}

// router has one subscriber, which is its only way to keep order.
func (b books) router(t *testing.T, url, topic string) func(context.Context) error {
	subscriber, err := broker.NewSubscriber(url, "books", nil)
	require.NoError(t, err)
	in, err := inbox.New(b.db, inbox.Config{})
	require.NoError(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(t, err)
	router.AddMiddleware(in.Middleware)
	router.AddConsumerHandler("books", topic, subscriber, func(msg *message.Message) error { return b.bookMessage(in.Tx(msg.Context()), msg) })
	return router.Run
}

func routerWithMiddleware(w workload) contender {
	return contender{"Watermill's router", func(t *testing.T) []float64 {
		w := w.withDefaults()
		b := newBooks(t, w, time.Millisecond)
		return []float64{b.handled.rate(t, peerLimit, b.router(t, enqueue(t, w), w.topic))}
	}}
}

// bareTransactions are fed from memory, and have no order and no record.
func bareTransactions(w workload) contender {
	return contender{"the transactions alone", func(t *testing.T) []float64 {
		w := w.withDefaults()
		b, messages := newBooks(t, w, time.Millisecond), prepared(w)
		rate := b.handled.rate(t, 0, func(context.Context) error {
			var handlers errgroup.Group
			for range handlersAtOnce {
				handlers.Go(func() error {
					for msg := range messages {
						if err := b.db.Transaction(func(tx *gorm.DB) error { return b.bookMessage(tx, msg) }); err != nil {
							return err
						}
					}
					return nil
				})
			}
			return handlers.Wait()
		})
		b.requireEachOnce(t, w)
		return []float64{rate}
	}}
}

func TestConsume(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		w := workload{database: kind, broker: testenv.RabbitMQ, events: 12_000, keys: 1500}
		fewKeys, kafka := w, w
		fewKeys.keys, kafka.broker = 100, testenv.Kafka
		compare(t, *rounds, rateAndHeap, consume("gormbox", w, time.Millisecond), routerWithMiddleware(w), bareTransactions(w),
			consume("100 keys", fewKeys, time.Millisecond), consume("from Kafka", kafka, time.Millisecond))
	})
}

func TestConsumeALargeBacklog(t *testing.T) {
	w := workload{database: testenv.Postgres, broker: testenv.RabbitMQ, events: 1_000_000, keys: 1500}
	tenth := w
	tenth.events /= 10
	if !*full {
		w.events = 2 * tenth.events
	}
	compare(t, 1, rateAndHeap, consume("1,000,000", w, 0), consume("100,000", tenth, 0))
}
