package bench

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
)

const (
	watermillTopic = "forwarder_topic"
	// peerLimit stops a peer that would take minutes.
	peerLimit = 4 * time.Second
)

// watermillOutbox is Watermill's forwarder over watermill-sql.
type watermillOutbox struct {
	db     *sql.DB
	config wsql.SubscriberConfig
}

// newWatermill takes the defaults or, at its best, the queue schema with batches of 1,000 and a poll every 10 ms.
func newWatermill(t *testing.T, d testenv.Database, best bool) watermillOutbox {
	var config wsql.SubscriberConfig
	switch onPostgres := d.Kind == testenv.Postgres; {
	case onPostgres && best:
		config.SchemaAdapter, config.OffsetsAdapter = wsql.PostgreSQLQueueSchema{SubscribeBatchSize: 1000}, wsql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true}
	case onPostgres:
		config.SchemaAdapter, config.OffsetsAdapter = wsql.DefaultPostgreSQLSchema{}, wsql.DefaultPostgreSQLOffsetsAdapter{}
	case best:
		config.SchemaAdapter, config.OffsetsAdapter = wsql.MySQLQueueSchema{SubscribeBatchSize: 1000}, wsql.MySQLQueueOffsetsAdapter{DeleteOnAck: true}
	default:
		config.SchemaAdapter, config.OffsetsAdapter = wsql.DefaultMySQLSchema{}, wsql.DefaultMySQLOffsetsAdapter{}
	}
	if best {
		config.PollInterval, config.AckDeadline = 10*time.Millisecond, new(time.Duration(0))
	}
	w := watermillOutbox{d.Open(t), config}
	require.NoError(t, w.subscriber(t).SubscribeInitialize(watermillTopic))
	return w
}

func (w watermillOutbox) subscriber(t *testing.T) *wsql.Subscriber {
	subscriber, err := wsql.NewSubscriber(wsql.BeginnerFromStdSQL(w.db), w.config, watermill.NopLogger{})
	require.NoError(t, err)
	return subscriber
}

func (w watermillOutbox) put(on wsql.ContextExecutor, batch ...outbox.Message) error {
	publisher, err := wsql.NewPublisher(on, wsql.PublisherConfig{SchemaAdapter: w.config.SchemaAdapter}, nil)
	if err != nil {
		return err
	}
	var messages []*message.Message
	for _, m := range batch {
		messages = append(messages, watermilladapter.NewMessage(&m))
	}
	return forwarder.NewPublisher(publisher, forwarder.PublisherConfig{}).Publish(batch[0].TopicOrDefault(), messages...)
}

func (w watermillOutbox) forwarder(t *testing.T, publisher message.Publisher) func(context.Context) error {
	f, err := forwarder.NewForwarder(w.subscriber(t), publisher, watermill.NopLogger{}, forwarder.Config{})
	require.NoError(t, err)
	return f.Run
}

func watermillDrain(w workload, best bool) contender {
	return contender{map[bool]string{true: "Watermill, best", false: "Watermill, defaults"}[best], func(t *testing.T) []float64 {
		w := w.withDefaults()
		peer := newWatermill(t, testenv.NewDatabase(t, w.database), best)
		for batch := range w.batches() {
			require.NoError(t, peer.put(wsql.BeginnerFromStdSQL(peer.db), batch...))
		}
		if best && w.database == testenv.Postgres {
			_, err := peer.db.Exec("ANALYZE watermill_" + watermillTopic)
			require.NoError(t, err)
		}
		publisher := publisherFor(t, w)
		if w.broker == testenv.RabbitMQ { // Of the other three, ours is Watermill's with the safe settings.
			config := amqp.NewDurableQueueConfig(testenv.URL(t, w.broker))
			config.Publish.ConfirmDelivery, config.Publish.ChannelPoolSize = true, 1
			stock, err := amqp.NewPublisher(config, watermill.NopLogger{})
			require.NoError(t, err)
			defer stock.Close()
			publisher.next = stock
		}
		return []float64{publisher.rate(t, peerLimit, peer.forwarder(t, publisher))}
	}}
}

// handWritten claims 1,000 rows with SKIP LOCKED, publishes them and deletes them. With two of it, events lose their order.
func handWritten(w workload) contender {
	return contender{"SKIP LOCKED loop", func(t *testing.T) []float64 {
		w := w.withDefaults()
		d := testenv.NewDatabase(t, w.database)
		db, types, bind := d.Open(t), []string{"BIGINT AUTO_INCREMENT", "LONGBLOB"}, func(int) string { return "?" }
		if d.Kind == testenv.Postgres {
			types, bind = []string{"BIGSERIAL", "BYTEA"}, func(n int) string { return "$" + strconv.Itoa(n) }
		}
		_, err := db.Exec("CREATE TABLE jobs (seq " + types[0] + " PRIMARY KEY, id VARCHAR(36), aggregate_type VARCHAR(128), " +
			"aggregate_id VARCHAR(512), event_type VARCHAR(255), occurred_at BIGINT, payload " + types[1] + ")")
		require.NoError(t, err)
		for batch := range w.batches() {
			var (
				rows []string
				args []any
			)
			for _, m := range batch {
				var row []string
				for _, arg := range []any{m.ID, m.Key.Type, m.Key.ID, m.EventType, m.OccurredAt.UnixMicro(), m.Payload} {
					args = append(args, arg)
					row = append(row, bind(len(args)))
				}
				rows = append(rows, "("+strings.Join(row, ",")+")")
			}
			_, err = db.Exec("INSERT INTO jobs (id, aggregate_type, aggregate_id, event_type, occurred_at, payload) VALUES "+strings.Join(rows, ","), args...)
			require.NoError(t, err)
		}
		publisher := publisherFor(t, w)
		return []float64{publisher.rate(t, peerLimit, func(ctx context.Context) (err error) {
			for ctx.Err() == nil && err == nil {
				err = claimAndPublish(db, d.Kind, publisher, w.topic)
			}
			return err
		})}
	}}
}

func claimAndPublish(db *sql.DB, kind testenv.Kind, publisher message.Publisher, topic string) error {
	tx, err := db.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	rows, err := tx.Query("SELECT * FROM jobs ORDER BY seq LIMIT 1000 FOR UPDATE SKIP LOCKED")
	if err != nil {
		return err
	}
	defer rows.Close()
	var seqs []string
	for rows.Next() {
		var seq, micros int64
		m := outbox.Message{ContentType: outbox.ContentTypeJSON}
		if err := rows.Scan(&seq, &m.ID, &m.Key.Type, &m.Key.ID, &m.EventType, &micros, &m.Payload); err != nil {
			return err
		}
		m.OccurredAt, seqs = time.UnixMicro(micros), append(seqs, strconv.FormatInt(seq, 10))
		if err := publisher.Publish(topic, watermilladapter.NewMessage(&m)); err != nil {
			return err
		}
	}
	if rows.Err() != nil || len(seqs) == 0 {
		return rows.Err()
	}
	if list := strings.Join(seqs, ","); kind == testenv.Postgres {
		_, err = tx.Exec("DELETE FROM jobs WHERE seq = ANY($1::text::bigint[])", "{"+list+"}")
	} else {
		_, err = tx.Exec("DELETE FROM jobs WHERE seq IN (" + list + ")")
	}
	return errors.Join(err, tx.Commit())
}

// prepared returns all messages of a workload, ready to publish.
func prepared(w workload) <-chan *message.Message {
	messages := make(chan *message.Message, w.events)
	for batch := range w.batches() {
		for _, m := range batch {
			messages <- watermilladapter.NewMessage(&m)
		}
	}
	close(messages)
	return messages
}

// publisherAlone feeds our publisher from memory, 512 messages at a time and in no order.
func publisherAlone(w workload) contender {
	return contender{"the publisher alone", func(t *testing.T) []float64 {
		w := w.withDefaults()
		publisher, messages := publisherFor(t, w), prepared(w)
		return []float64{publisher.rate(t, 0, func(context.Context) error {
			var callers sync.WaitGroup
			for range 512 {
				callers.Go(func() {
					for msg := range messages {
						if err := publisher.Publish(w.topic, msg); err != nil {
							t.Error(err)
						}
					}
				})
			}
			callers.Wait()
			return nil
		})}
	}}
}

// rabbitMQAlone is the client library by itself: one goroutine that keeps 2,000 messages unconfirmed.
func rabbitMQAlone(w workload) contender {
	return contender{"the client library alone", func(t *testing.T) []float64 {
		w := w.withDefaults()
		confirmed, messages := publisherFor(t, w), prepared(w)
		confirmed.next = nil
		connection, err := amqp091.Dial(testenv.URL(t, w.broker))
		require.NoError(t, err)
		defer connection.Close()
		channel, err := connection.Channel()
		require.NoError(t, err)
		require.NoError(t, channel.Confirm(false))
		type sent struct {
			*message.Message
			*amqp091.DeferredConfirmation
		}
		return []float64{confirmed.rate(t, 0, func(context.Context) error {
			var group errgroup.Group
			window := make(chan sent, 2000)
			group.Go(func() error {
				defer close(window)
				for msg := range messages {
					publishing, _ := amqp.DefaultMarshaler{}.Marshal(msg) // It never fails.
					confirm, err := channel.PublishWithDeferredConfirm("", w.topic, true, false, publishing)
					if err != nil {
						return err
					}
					window <- sent{msg, confirm}
				}
				return nil
			})
			for s := range window {
				assert.True(t, s.Wait())
				assert.NoError(t, confirmed.Publish(w.topic, s.Message))
			}
			return group.Wait()
		})}
	}}
}
