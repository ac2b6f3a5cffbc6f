package dialects_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/postgres"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// listening is the side of a relay that gets wake-ups.
type listening struct {
	committed, hinted chan struct{}
	ownsAll           atomic.Bool
	stop              func()
}

func listenTo(t *testing.T, store relay.Store) *listening {
	l := &listening{committed: make(chan struct{}, 1), hinted: make(chan struct{}, 1000)}
	l.stop = sync.OnceFunc(store.Notify(relay.WakeUps{Committed: l.committed, Hinted: l.hinted, OwnsAll: l.ownsAll.Load}))
	t.Cleanup(l.stop)
	return l
}

// awaitHint wakes until one arrives, and then lets the rest arrive and drops them.
func (l *listening) awaitHint(t *testing.T, wake func()) {
	testenv.Eventually(t, "a hint has arrived", func() bool {
		wake()
		return len(l.hinted) > 0
	})
	time.Sleep(500 * time.Millisecond)
	for len(l.hinted) > 0 {
		<-l.hinted
	}
}

func TestACommitWakesOtherProcessesWhenTheyNeedIt(t *testing.T) {
	t.Parallel()
	d := testenv.NewDatabase(t, testenv.Postgres)
	proxy := testenv.NewProxy(t, d.URL)
	writer, other := d.Outbox(t), testenv.Database{Kind: d.Kind, URL: proxy.URL}.Outbox(t)
	own, remote, group := listenTo(t, testenv.Internals(writer)), listenTo(t, testenv.Internals(other)), listenTo(t, joined(t, other.Store, "books"))
	elsewhere := listenTo(t, testenv.Internals(testenv.NewDatabase(t, d.Kind).Outbox(t)))
	remote.awaitHint(t, writer.Wake)
	require.Equal(t, 1, other.DB.Stats().InUse, "relays share a listener")
	require.Len(t, own.committed, 1)
	require.Zero(t, len(own.hinted)+len(group.hinted)+len(elsewhere.hinted)+len(remote.committed))

	start := time.Now()
	for range 300 {
		writer.Wake()
		time.Sleep(time.Millisecond)
	}
	require.LessOrEqual(t, len(remote.hinted), 5+int(time.Since(start)/(50*time.Millisecond)))

	proxy.Cut()
	time.Sleep(500 * time.Millisecond)
	remote.awaitHint(t, writer.Wake)
	remote.awaitHint(t, writer.Wake)

	own.ownsAll.Store(true)
	writer.Wake()
	time.Sleep(300 * time.Millisecond)
	require.Empty(t, remote.hinted)

	remote.stop()
	group.stop()
	testenv.Eventually(t, "the connection is given up", func() bool { return other.DB.Stats().InUse == 0 })
}

func TestAListenerGivesWayToTheApplication(t *testing.T) {
	t.Parallel()
	d := testenv.NewDatabase(t, testenv.Postgres)
	o := d.Outbox(t)
	o.DB.SetMaxOpenConns(4)
	listenTo(t, testenv.Internals(o)).awaitHint(t, d.Outbox(t).Wake)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	for range 4 {
		conn, err := o.DB.Conn(ctx)
		require.NoError(t, err)
		defer conn.Close()
	}
}

// otherDriver hides pgx, as another driver or a tracing wrapper does.
type otherDriver struct{ url string }

func (d otherDriver) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (d otherDriver) Connect(context.Context) (driver.Conn, error) {
	conn, err := d.Driver().Open(d.url)
	if err != nil {
		return nil, err
	}
	return struct{ *stdlib.Conn }{conn.(*stdlib.Conn)}, nil
}

func TestPollingServesWhereNobodyCanListen(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (*sql.DB, string){
		"PgBouncer": func(t *testing.T) (*sql.DB, string) {
			bounced, schema := testenv.BehindPgBouncer(t)
			return bounced.Open(t), schema
		},
		"a pool of one": func(t *testing.T) (*sql.DB, string) {
			db := testenv.NewDatabase(t, testenv.Postgres).Open(t)
			db.SetMaxOpenConns(1)
			return db, ""
		},
		"a pgxpool": func(t *testing.T) (*sql.DB, string) {
			pool, err := pgxpool.New(t.Context(), testenv.NewDatabase(t, testenv.Postgres).URL+"&pool_max_conns=1")
			require.NoError(t, err)
			t.Cleanup(pool.Close)
			return stdlib.OpenDBFromPool(pool), ""
		},
		"another driver": func(t *testing.T) (*sql.DB, string) {
			db := sql.OpenDB(otherDriver{testenv.NewDatabase(t, testenv.Postgres).URL})
			t.Cleanup(func() { _ = db.Close() })
			return db, ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, schema := open(t)
			process := func() testenv.Outbox {
				store, err := dialects.New(db, postgres.Dialect(), dialects.Config{Schema: schema})
				require.NoError(t, err)
				require.NoError(t, store.Migrate(t.Context()))
				return testenv.Outbox{Store: store, DB: db}
			}
			writer, other, sink := process(), process(), &testenv.Sink{}
			l := listenTo(t, testenv.Internals(other))
			stop := testenv.Relay(t, other, sink, outbox.RelayConfig{})
			for n := range 3 {
				require.NoError(t, writer.Put(t.Context(), testenv.Event("1", "x")))
				writer.Wake()
				sink.Await(t, n+1)
			}
			stop()
			require.Empty(t, l.hinted)
			testenv.Eventually(t, "no connection is held", func() bool { return db.Stats().InUse == 0 })
			var channels int
			require.NoError(t, db.QueryRow("SELECT COUNT(*) FROM pg_listening_channels()").Scan(&channels))
			require.Zero(t, channels)
		})
	}
}
