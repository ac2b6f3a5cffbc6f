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
	"github.com/gormbox/gormbox/internal/testenv"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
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
