package inbox_test

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

type payout struct {
	outbox.Recorder
	ID uint
}

func setUp(t *testing.T, d testenv.Database, config inbox.Config) (*gorm.DB, *inbox.Inbox) {
	d.Outbox(t)
	db := d.Gorm(t, gorm.Config{})
	require.NoError(t, errors.Join(db.Use(gormplugin.New(gormplugin.Config{})), db.AutoMigrate(&payout{})))
	in, err := inbox.New(db, config)
	require.NoError(t, err)
	return db, in
}

func count(t *testing.T, db *gorm.DB, table string) (n int64) {
	require.NoError(t, db.Table(table).Count(&n).Error)
	return n
}

func TestTenDeliveriesHaveOneEffect(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db, in := setUp(t, d, inbox.Config{})
		pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
		router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
		require.NoError(t, err)
		var (
			attempts atomic.Int32
			acked    sync.WaitGroup
		)
		// Acknowledging at once makes the deliveries overlap. Each is then retried until it succeeds.
		router.AddMiddleware(func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				defer acked.Done()
				msg.SetContext(context.WithoutCancel(msg.Context()))
				return middleware.InstantAck(middleware.Retry{MaxRetries: 100, InitialInterval: time.Millisecond}.Middleware(next))(msg)
			}
		}, middleware.Recoverer, in.Middleware)
		router.AddConsumerHandler("pay", "orders", pubSub, func(msg *message.Message) error {
			p, tx := &payout{}, in.Tx(msg.Context())
			p.Record(outbox.Raw{Name: "paid"})
			if err := tx.Create(p).Error; err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
			switch attempts.Add(1) {
			case 1:
				return errors.New("failed midway")
			case 2:
				panic("crashed midway")
			case 3: // To the database, a killed process is a lost connection.
				kill := map[string]string{"postgres": "SELECT pg_terminate_backend(pg_backend_pid())", "mysql": "KILL CONNECTION_ID()"}
				tx.Exec(cmp.Or(kill[tx.Name()], "ROLLBACK"))
			}
			return nil
		})
		testenv.Background(t, router.Run)
		<-router.Running()
		acked.Add(10)
		for range 10 {
			require.NoError(t, pubSub.Publish("orders", message.NewMessage("one", nil)))
		}
		acked.Wait()
		require.EqualValues(t, 4, attempts.Load())
		require.EqualValues(t, 1, count(t, db, "payouts"))
		require.Len(t, outboxtest.Stored(t, gormplugin.Stored(db)), 1)
	})
}

func TestNamesAreExact(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		_, in := setUp(t, d, inbox.Config{})
		ids, effects := []string{"a", "A", "a ", "á", "\xff\x00", strings.Repeat("x", 300) + "1", strings.Repeat("x", 300) + "2"}, 0
		for _, handler := range []string{"one", "One", "one"} {
			for _, id := range ids {
				require.NoError(t, in.Process(t.Context(), handler, id, func(*gorm.DB) error { effects++; return nil }))
			}
		}
		require.Equal(t, 2*len(ids), effects)
		require.ErrorIs(t, in.Process(t.Context(), "one", "", nil), inbox.ErrNoID)
		require.ErrorContains(t, in.Tx(t.Context()).Create(&payout{}).Error, "Inbox.Middleware")
	})
}

func TestOldEntriesAreRemoved(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db, in := setUp(t, d, inbox.Config{Retention: time.Hour})
		for i := range 5 {
			require.NoError(t, db.Exec("INSERT INTO outbox_inbox VALUES ('old', ?, ?)", strconv.Itoa(i),
				time.Now().Add(-time.Duration(i)*25*time.Minute).UnixMicro()).Error)
		}
		require.NoError(t, in.Process(t.Context(), "new", "1", func(*gorm.DB) error { return nil }))
		require.EqualValues(t, 4, count(t, db, "outbox_inbox"))
	})
}

// deliver passes one message through a router's middlewares three times, and returns the last result.
func deliver(t *testing.T, handler message.NoPublishHandlerFunc, middlewares ...message.HandlerMiddleware) error {
	pubSub, results := gochannel.NewGoChannel(gochannel.Config{}, nil), make(chan error)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(t, err)
	router.AddMiddleware(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			_, err := next(msg)
			results <- err
			return nil, nil
		}
	})
	router.AddConsumerHandler("pay", "orders", pubSub, handler).AddMiddleware(middlewares...)
	defer testenv.Background(t, router.Run)()
	<-router.Running()
	for range 3 {
		require.NoError(t, pubSub.Publish("orders", message.NewMessage("one", nil)))
		err = <-results
	}
	return err
}

func TestFailedAttemptsNeverCommit(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db, in := setUp(t, d, inbox.Config{})
		poisoned := gochannel.NewGoChannel(gochannel.Config{}, nil)
		defer poisoned.Close()
		poison, err := middleware.PoisonQueue(poisoned, "poison")
		require.NoError(t, err)
		failure, attempts := errors.New("failed midway"), 0
		retry, ignore := middleware.Retry{MaxRetries: 5}.Middleware, middleware.NewIgnoreErrors([]error{failure}).Middleware
		failTwice := func(msg *message.Message) error {
			p := &payout{}
			p.Record(outbox.Raw{Name: "paid"})
			if err := in.Tx(msg.Context()).Create(p).Error; err != nil {
				return err
			}
			attempts++
			if attempts <= 2 {
				return failure
			}
			return nil
		}
		for _, inner := range []message.HandlerMiddleware{retry, poison, ignore} {
			require.ErrorIs(t, deliver(t, failTwice, in.Middleware, inner), inbox.ErrMiddlewareOrder)
			require.ErrorIs(t, deliver(t, failTwice, in.Middleware, middleware.CorrelationID, inner, middleware.Recoverer), inbox.ErrMiddlewareOrder)
		}
		failAtOnce := func(*message.Message) error { return failure }
		require.ErrorIs(t, deliver(t, failAtOnce, in.Middleware, retry), inbox.ErrMiddlewareOrder)
		require.ErrorIs(t, deliver(t, failAtOnce, in.Middleware, middleware.Recoverer, poison), inbox.ErrMiddlewareOrder)
		require.Zero(t, count(t, db, "payouts")+count(t, db, "outbox_inbox"))

		require.NoError(t, deliver(t, failTwice, poison, retry, in.Middleware, middleware.Recoverer))
		require.Equal(t, 3, attempts)
		require.EqualValues(t, 1, count(t, db, "payouts"))
		require.Len(t, outboxtest.Stored(t, gormplugin.Stored(db)), 1)
	})
}

func TestTableStaysWhereItWasFound(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			home, tenant := testenv.NewDatabase(t, kind), testenv.NewDatabase(t, kind)
			db := home.Gorm(t, gorm.Config{})
			pool, err := db.DB()
			require.NoError(t, err)
			pool.SetMaxOpenConns(1)
			early, err := inbox.New(db, inbox.Config{})
			require.NoError(t, err)
			homeDB, _ := setUp(t, home, inbox.Config{})
			tenantDB, _ := setUp(t, tenant, inbox.Config{})
			late, err := inbox.New(db, inbox.Config{})
			require.NoError(t, err)
			effects := 0
			work := func(*gorm.DB) error { effects++; return nil }
			require.NoError(t, early.Process(t.Context(), "pay", "1", work))

			current, move := "SELECT DATABASE()", "USE "
			if kind == testenv.Postgres {
				current, move = "SELECT current_schema()", "SET search_path = "
			}
			var schema string
			require.NoError(t, tenantDB.Raw(current).Scan(&schema).Error)
			require.NoError(t, db.Exec(move+schema).Error)
			for _, in := range []*inbox.Inbox{early, late} {
				require.NoError(t, errors.Join(in.Process(t.Context(), "pay", "1", work), in.Process(t.Context(), "pay", "2", work)))
			}
			require.Equal(t, 2, effects)
			require.EqualValues(t, 2, count(t, homeDB, "outbox_inbox"))
			require.Zero(t, count(t, tenantDB, "outbox_inbox"))
		})
	}
}
