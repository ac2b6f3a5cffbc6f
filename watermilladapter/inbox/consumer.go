package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/consumeraccess"
	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter"
)

// Consumer stores the messages of its topics in the database, and runs their handlers: once for each event, keys side by
// side, each key in order. Any number of replicas can share a group.
type Consumer struct {
	consumerHandle
	config   ConsumerConfig
	source   message.Subscriber
	store    storeaccess.Group
	handlers handlers
	runner   runner
	// relay is made at the first use, which ends the adding of handlers.
	relay func() (*relay.Relay, error)
}

type consumerHandle = consumeraccess.Handle

// NewConsumer returns a consumer on db, which must use the plugin and have its tables from Store.Migrate. The source comes
// from a NewSource function, or is any other subscriber, which is read one message at a time. Closing it is left to the caller.
func NewConsumer(db *gorm.DB, source message.Subscriber, config ConsumerConfig) (*Consumer, error) {
	if db == nil || source == nil {
		return nil, errors.New("inbox: a consumer needs a database and a source")
	}
	if _, inTransaction := db.Statement.ConnPool.(gorm.TxCommitter); inTransaction {
		return nil, errors.New("inbox: a consumer needs a pool, not a transaction")
	}
	outboxStore, err := gormplugin.Store(db)
	if err != nil {
		return nil, err
	}
	db = gormpool.OnPrimary(db)
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	config, err = config.withDefaults(pool.Stats().MaxOpenConnections, strings.HasPrefix(db.Name(), "sqlite"))
	if err != nil {
		return nil, err
	}
	store, err := storeaccess.Of(outboxStore).InGroup(config.Group)
	if err != nil {
		return nil, err
	}
	if err := relay.Validate(config.relay()); err != nil {
		return nil, err
	}
	c := &Consumer{config: config, source: source, store: store}
	c.runner = runner{db: db, store: store, config: &c.config, handlers: &c.handlers, connections: connectionsOf(pool)}
	c.relay, c.consumerHandle = sync.OnceValues(c.newRelay), consumeraccess.NewHandle(c.runNow)
	return c, nil
}

// Run consumes until ctx ends, and returns nil after a clean stop. It outlasts failures of the database and the broker.
// It returns an error for a mistake in the handlers, an [outbox.ErrIncompatible], or a queue that cannot keep order.
func (c *Consumer) Run(ctx context.Context) error {
	r, err := c.relay()
	if err != nil {
		return err
	}
	return r.Run(ctx)
}

// Ready returns nil while Run is at work, and otherwise says why it is not, for a readiness check.
// It asks no server. A broker that is away does not count.
func (c *Consumer) Ready() error {
	if !c.handlers.isSealed() {
		return errors.New("inbox: the consumer is not running")
	}
	r, err := c.relay()
	if err != nil {
		return err
	}
	return r.Ready()
}

func (c *Consumer) newRelay() (*relay.Relay, error) {
	topics, err := c.handlers.seal()
	if err != nil {
		return nil, err
	}
	handling := relay.Handling{
		Topics: len(topics),
		Join:   func(ctx context.Context) error { return c.join(ctx, topics) },
		Jobs:   []relay.Job{{Name: "forget old message IDs", Step: c.forget}},
	}
	if !c.isLocal() {
		for _, topic := range topics {
			reading := newReading(c.source, c.store, &c.config, topic)
			handling.Jobs = append(handling.Jobs, relay.Job{Name: fmt.Sprintf("read the topic %q", topic), Step: reading.step})
		}
	}
	return relay.NewForHandlers(c.store, outbox.PublisherFunc(c.runner.run), c.config.relay(), handling)
}

func (c *Consumer) isLocal() bool {
	_, isLocal := c.source.(intake.Local)
	return isLocal
}

func (c *Consumer) join(ctx context.Context, topics []string) error {
	if err := c.store.Join(ctx); err != nil || !c.isLocal() {
		return err
	}
	for _, topic := range topics {
		if err := c.store.Subscribe(ctx, topic, c.config.Remember); err != nil {
			return err
		}
	}
	return nil
}

func (c *Consumer) forget(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return c.store.Forget(ctx)
}

// runNow takes an event the way from a forwarder to its handler, without the queue between.
func (c *Consumer) runNow(ctx context.Context, m *outbox.Message) (readsTopic bool, _ error) {
	topics, err := c.handlers.seal()
	if err != nil || !slices.Contains(topics, m.Topic) {
		return false, err
	}
	stored := intake.ToStored(m.Topic, []*message.Message{watermilladapter.NewMessage(m)})
	return true, c.runner.run(ctx, &stored[0])
}
