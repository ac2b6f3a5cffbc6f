package inbox_test

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

// changed is the event that the consumers' tests handle.
type changed struct{ N int }

func (changed) EventName() string { return "order.changed" }

// effect is what a handler writes. Its IDs give the order of a key's commits.
type effect struct {
	ID    int
	Order string
	N     int
}

type changeHandler = func(ctx context.Context, tx *gorm.DB, event changed) error

func record(ctx context.Context, tx *gorm.DB, event changed) error {
	return tx.Create(&effect{Order: inbox.MessageOf(ctx).Key.ID, N: event.N}).Error
}

// app is a service with an outbox and consumers.
type app struct {
	testenv.Outbox
	t  *testing.T
	d  testenv.Database
	db *gorm.DB
}

func eachApp(t *testing.T, test func(*testing.T, app)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) { test(t, newApp(t, d)) })
}

func newApp(t *testing.T, d testenv.Database) app {
	a := replicaOn(t, d, gorm.Config{})
	require.NoError(t, a.Migrate(t.Context()))
	require.NoError(t, a.db.AutoMigrate(&effect{}))
	return a
}

func replicaOn(t *testing.T, d testenv.Database, config gorm.Config) app {
	db := d.Gorm(t, config)
	require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
	store, err := gormplugin.Store(db)
	require.NoError(t, err)
	pool, err := db.DB()
	require.NoError(t, err)
	return app{testenv.Outbox{Store: store, DB: pool}, t, d, db}
}

func (a app) consumer(source message.Subscriber, config inbox.ConsumerConfig) *inbox.Consumer {
	config.Group, config.Logger = cmp.Or(config.Group, "books"), cmp.Or(config.Logger, testenv.Quiet)
	config.MinBackoff, config.MaxBackoff = 10*time.Millisecond, 50*time.Millisecond
	if a.d.Kind != testenv.SQLite {
		config.Concurrency = cmp.Or(config.Concurrency, 4)
	}
	consumer, err := inbox.NewConsumer(a.db, source, config)
	require.NoError(a.t, err)
	return consumer
}

// consume runs a consumer of the topic "orders" without a broker.
func (a app) consume(config inbox.ConsumerConfig, handle changeHandler) (stop func()) {
	consumer := a.consumer(local.NewSource(), config)
	inbox.Handle(consumer, "orders", handle)
	return a.run(consumer)
}

func (a app) run(consumer *inbox.Consumer) (stop func()) {
	stop = testenv.Background(a.t, consumer.Run)
	testenv.Eventually(a.t, "the consumer is ready", func() bool { return consumer.Ready() == nil })
	return stop
}

func (a app) forward() {
	testenv.Forward(a.t, a.Store, local.NewPublisher(), watermilladapter.Config{})
}

// send stores so many events for each of so many keys, and returns the effects that they must have.
func (a app) send(keys, each int) map[string][]int {
	var messages []outbox.Message
	want := map[string][]int{}
	for n := range each {
		for key := range keys {
			messages = append(messages, testenv.Event(strconv.Itoa(key), fmt.Sprintf(`{"N": %d}`, n)))
			want[strconv.Itoa(key)] = append(want[strconv.Itoa(key)], n)
		}
	}
	require.NoError(a.t, a.Put(a.t.Context(), messages...))
	a.Wake()
	return want
}

func (a app) effects() map[string][]int {
	var rows []effect
	require.NoError(a.t, a.db.Order("id").Find(&rows).Error)
	got := map[string][]int{}
	for _, row := range rows {
		got[row.Order] = append(got[row.Order], row.N)
	}
	return got
}

func (a app) awaitEffects(want map[string][]int) {
	a.t.Helper()
	total := 0
	for _, effects := range want {
		total += len(effects)
	}
	testenv.Eventually(a.t, "the handlers have run", func() bool {
		var n int64
		return a.db.Model(&effect{}).Count(&n).Error == nil && int(n) >= total
	})
	require.Equal(a.t, want, a.effects())
}

func (a app) books() outbox.Admin {
	books, err := a.Group(a.t.Context(), "books")
	require.NoError(a.t, err)
	return books
}

// awaitError returns the last error of a key's event, once that is in a state.
func (a app) awaitError(state outbox.State, key string) string {
	a.t.Helper()
	var entry outbox.Entry
	testenv.Eventually(a.t, "an event of "+key+" is "+string(state), func() bool {
		entry, _ = a.books().Show(a.t.Context(), outbox.Filter{State: state, Key: outbox.Key{ID: key}})
		return entry.Attempts > 0
	})
	return entry.LastError
}

// channel returns a plain Watermill subscriber, and a function that publishes to it and waits for the acknowledgement.
func channel(t *testing.T) (message.Subscriber, func(topic string, msg *message.Message)) {
	pubSub := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, watermill.NopLogger{})
	t.Cleanup(func() { _ = pubSub.Close() })
	s := &subscribed{Subscriber: pubSub}
	return s, func(topic string, msg *message.Message) {
		testenv.Eventually(t, "the topic is read", func() bool {
			_, ok := s.topics.Load(topic)
			return ok
		})
		require.NoError(t, pubSub.Publish(topic, msg))
	}
}

type subscribed struct {
	message.Subscriber
	topics sync.Map
}

func (s *subscribed) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	defer s.topics.Store(topic, nil)
	return s.Subscriber.Subscribe(ctx, topic)
}

func changeMessage(id, key, payload string) *message.Message {
	m := testenv.Event(key, payload)
	m.ID, m.OccurredAt = id, time.Now()
	return watermilladapter.NewMessage(&m)
}
