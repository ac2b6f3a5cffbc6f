package gormplugin_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func asTenant(db *gorm.DB, tenant string) *gorm.DB {
	return db.WithContext(context.WithValue(db.Statement.Context, tenantKey{}, tenant))
}

// withTenants returns an app whose keys and metadata name the tenant of the context.
func withTenants(t *testing.T, d testenv.Database) *app {
	open(t, d, "default")
	db := d.Gorm(t, gorm.Config{})
	require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{
		Key: func(ctx context.Context, key outbox.Key) outbox.Key {
			return outbox.Key{Type: ctx.Value(tenantKey{}).(string), ID: key.ID}
		},
		Metadata: func(ctx context.Context) map[string]string {
			return map[string]string{"tenant": ctx.Value(tenantKey{}).(string)}
		},
	})))
	return newApp(t, d, db)
}

// requireTenants checks events that are named after their tenants.
func (a *app) requireTenants(n int) {
	messages := a.messages()
	a.Len(messages, n)
	for _, m := range messages {
		a.Equal([]string{m.EventType, m.EventType}, []string{m.Key.Type, m.Metadata["tenant"]})
	}
}

// transfer writes for other tenants in its hook.
type transfer struct {
	outbox.Recorder
	ID uint
}

func (transfer) TableName() string { return "orders" }

func (*transfer) AfterCreate(tx *gorm.DB) error {
	tx = tx.Session(&gorm.Session{NewDB: true, Initialized: true})
	if err := asTenant(tx, "receiver").Create(with(&Item{}, "receiver")).Error; err != nil {
		return err
	}
	return gormplugin.Emit(asTenant(tx, "auditor"), note{Name: "auditor"}, outbox.Aggregate("audits", "1"))
}

func TestAHooksWriteHasItsOwnTenant(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := withTenants(t, d)
		a.ok(asTenant(a.db, "sender").Create(with(&transfer{}, "sender")))
		a.stored("sender", "receiver", "auditor")
		a.requireTenants(3)
	})
}

func TestGoroutinesThatShareATransactionKeepTheirTenantsAndOrder(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		const goroutines, each = 8, 25
		a, items := withTenants(t, d), make([]Item, goroutines)
		a.ok(a.db.Create(&items))
		a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
			var writers sync.WaitGroup
			for i := range items {
				writers.Go(func() {
					tenant := fmt.Sprint("tenant", i)
					for n := range each {
						items[i].Record(outbox.Raw{Name: tenant, Payload: []byte(strconv.Itoa(n))})
						assert.NoError(t, asTenant(tx, tenant).Model(&items[i]).Update("name", strconv.Itoa(n)).Error)
					}
				})
			}
			writers.Wait()
			return nil
		}))
		a.requireTenants(goroutines * each)
		next := map[outbox.Key]int{}
		for _, m := range a.messages() {
			a.Equal(strconv.Itoa(next[m.Key]), string(m.Payload))
			next[m.Key]++
		}
	})
}

// pausing is a write without events that waits in its hook.
type pausing struct {
	ID     uint
	during func() error
}

func (pausing) TableName() string { return "items" }

func (p *pausing) BeforeCreate(*gorm.DB) error { return p.during() }

// beside runs work while another goroutine's write is running in tx. That write then ends with its outcome.
func beside(tx *gorm.DB, outcome error, work func()) error {
	entered, done, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		result <- tx.Create(&pausing{during: func() error { close(entered); <-done; return outcome }}).Error
	}()
	<-entered
	func() {
		defer close(done)
		work()
	}()
	return <-result
}

func TestAnotherGoroutinesWriteIsNoHook(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"a command that is run twice fails": func(a *app) {
			order := a.existing()
			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
				return cmp.Or(beside(tx, nil, func() { a.ok(tx.Save(with(order, "deposited"))) }), errBoom)
			}), errBoom)
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				return beside(tx, nil, func() { a.ErrorIs(tx.Save(with(order, "deposited")).Error, gormplugin.ErrStaleEvents) })
			}))
		},
		"writes keep their order, and outlast its failure": func(a *app) {
			order := with(a.existing(), "c")
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ErrorIs(beside(tx, errBoom, func() {
					a.NoError(gormplugin.Emit(tx, note{Name: "a"}))
					a.ok(tx.Exec("INSERT INTO outbox_events (event_type, payload) VALUES ('b', 'x')"))
					a.ok(tx.Save(order))
				}), errBoom)
				return nil
			}))
			a.stored("a", "b", "c")
		},
	})
}

// delegating has a hook that does not use the handle that GORM gives it, or not its context.
type delegating struct {
	outbox.Recorder
	ID     uint
	handle func(given *gorm.DB) *gorm.DB
}

func (delegating) TableName() string { return "orders" }

func (d *delegating) BeforeCreate(tx *gorm.DB) error {
	return gormplugin.Emit(d.handle(tx), note{Name: "by the hook"})
}

func TestAHooksEventsWaitForItsWritesLocks(t *testing.T) {
	t.Parallel()
	d := testenv.NewDatabase(t, testenv.SQLite)
	a := newApp(t, d, open(t, d, "default"))
	a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
		a.ok(tx.Create(with(&delegating{handle: func(given *gorm.DB) *gorm.DB { return given.WithContext(t.Context()) }}, "a")))
		return tx.Create(with(&delegating{handle: func(given *gorm.DB) *gorm.DB { return tx.WithContext(given.Statement.Context) }}, "b")).Error
	}))
	a.stored("a", "by the hook", "b", "by the hook")
}

func TestAPanicInACallbackLeavesLaterWritesTheirEvents(t *testing.T) {
	t.Parallel()
	d := testenv.NewDatabase(t, testenv.SQLite)
	a := newApp(t, d, open(t, d, "default"))
	a.NoError(a.db.Callback().Delete().Before("gorm:delete").Register("test:panic", func(*gorm.DB) { panic(errBoom) }))
	a.inSQLTx(true, func(own *sql.Tx) {
		tx := a.db.WithContext(t.Context())
		tx.Statement.ConnPool = own
		a.Panics(func() { tx.Delete(&Item{ID: 1}) })
		a.ok(tx.Create(with(&Order{}, "a")))
	})
	a.stored("a")
}

func TestAPanicInTheConfigCommitsNothing(t *testing.T) {
	t.Parallel()
	a := withTenants(t, testenv.NewDatabase(t, testenv.SQLite))
	order := with(&Order{}, "a")
	a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
		a.Panics(func() { tx.Create(order) }, "the context has no tenant")
		return nil
	}), gormplugin.ErrCommitRefused)
	a.Zero(a.rows("1 = 1"))
	a.pending(order, "a")
}

// The outbox stays locked until the transaction has ended, so only the write's deadline can end that.
func TestAWritesDeadlineBoundsItsEvents(t *testing.T) {
	t.Parallel()
	const mysqlLock = "LOCK TABLES outbox_events WRITE"
	for kind, lock := range map[testenv.Kind]string{testenv.Postgres: "BEGIN; LOCK outbox_events", testenv.MySQL: mysqlLock, testenv.MariaDB: mysqlLock} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testenv.NewDatabase(t, kind)
			a := newApp(t, d, open(t, d, "default"))
			pool := d.Open(t)
			locker, err := pool.Conn(t.Context())
			a.NoError(err)
			_, err = locker.ExecContext(t.Context(), lock)
			a.NoError(err)
			unlock := sync.OnceFunc(func() { _, _ = locker.Close(), pool.Close() })
			defer unlock()
			defer time.AfterFunc(testenv.Patience, unlock).Stop()

			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				return tx.WithContext(ctx).Create(with(&Order{}, "a")).Error
			}), context.DeadlineExceeded)
			unlock()
			a.Zero(a.rows("1 = 1"))
			a.stored()
		})
	}
}
