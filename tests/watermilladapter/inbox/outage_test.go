package inbox_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// absentBroker counts the attempts to reach it.
type absentBroker struct{ attempts atomic.Int64 }

func (b *absentBroker) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	b.attempts.Add(1)
	return nil, errors.New("connection refused")
}

func (*absentBroker) Close() error { return nil }

// connectionTests counts the queries by which a store tests idle connections.
type connectionTests struct{ atomic.Int64 }

func (c *connectionTests) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if strings.HasSuffix(query.SQL, "SELECT (current_setting('transaction_read_only') = 'on')") {
		c.Add(1)
	}
	return ctx
}

func (*connectionTests) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestOnlyADatabaseErrorTestsThePool(t *testing.T) {
	t.Parallel()
	a, source, tests := newApp(t, testenv.NewDatabase(t, testenv.Postgres)), &absentBroker{}, &connectionTests{}
	config, err := pgx.ParseConfig(a.d.URL)
	require.NoError(t, err)
	config.Tracer = tests
	pool := stdlib.OpenDB(*config)
	t.Cleanup(func() { _ = pool.Close() })
	a.db, err = gorm.Open(postgres.New(postgres.Config{Conn: pool}))
	require.NoError(t, err)
	require.NoError(t, a.db.Use(gormplugin.New(gormplugin.Config{})))
	consumer := a.consumer(source, inbox.ConsumerConfig{})
	inbox.Handle(consumer, "orders", record)
	a.run(consumer)

	testenv.Eventually(t, "the broker has failed again and again", func() bool { return source.attempts.Load() >= 5 })
	require.Zero(t, tests.Load())
	_, err = a.DB.Exec("ALTER TABLE outbox_group_events RENAME TO gone")
	require.NoError(t, err)
	testenv.Eventually(t, "the pool is tested", func() bool { return tests.Load() > 0 })
}
