package gormplugin_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// insertCounter is a pool that counts the INSERTs of events in its transactions.
type insertCounter struct {
	*sql.DB
	inserts *atomic.Int32
}

type countedTx struct {
	*sql.Tx
	inserts *atomic.Int32
}

func (c insertCounter) GetDBConn() (*sql.DB, error) { return c.DB, nil }

func (c insertCounter) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	tx, err := c.DB.BeginTx(ctx, options)
	return &countedTx{tx, c.inserts}, err
}

func (tx *countedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if strings.HasPrefix(query, "INSERT") && strings.Contains(query, "outbox_events") {
		tx.inserts.Add(1)
	}
	return tx.Tx.ExecContext(ctx, query, args...)
}

func storedNames(t *testing.T, db *gorm.DB) []string {
	return outboxtest.Names(outboxtest.Stored(t, gormplugin.Stored(db)))
}

func TestAWriteSendsItsEventsTogether(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		open(t, d, "default")
		db, inserts := d.Gorm(t, gorm.Config{}), &atomic.Int32{}
		db.ConnPool = insertCounter{d.Open(t), inserts}
		db.Statement.ConnPool = db.ConnPool
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))

		early := with(&Order{}, "recorded first, written last")
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			orders := []*Order{with(&Order{}, "a", "b"), {Items: []*Item{with(&Item{}, "c")}}}
			require.NoError(t, tx.Create(orders).Error)
			require.EqualValues(t, 1, inserts.Load())
			return tx.Save(early).Error
		}))
		require.EqualValues(t, 2, inserts.Load())
		require.Equal(t, []string{"a", "b", "c", "recorded first, written last"}, storedNames(t, db))
	})
}

func TestLaterStatementsFindAWritesEvents(t *testing.T) {
	const plainInsert = "INSERT INTO outbox_events (event_type, payload) VALUES ('b', 'x')"
	inOrder := func(between func(a *app, tx *gorm.DB)) func(*app) {
		return func(a *app) {
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.NoError(tx.Save(with(&Order{}, "a")).Error)
				between(a, tx)
				return tx.Save(with(&Order{}, "c")).Error
			}))
			a.Equal([]string{"a", "b", "c"}, storedNames(a.t, a.db))
		}
	}
	reads := func(count func(a *app, tx *gorm.DB) int64) func(*app) {
		return inOrder(func(a *app, tx *gorm.DB) {
			a.EqualValues(1, count(a, tx))
			a.NoError(gormplugin.Emit(tx, note{Name: "b"}))
		})
	}
	everywhere(t, map[string]func(*app){
		"Exec": inOrder(func(a *app, tx *gorm.DB) { a.NoError(tx.Exec(plainInsert).Error) }),
		"the pool": inOrder(func(a *app, tx *gorm.DB) {
			_, err := tx.Statement.ConnPool.ExecContext(a.t.Context(), plainInsert)
			a.NoError(err)
		}),
		"Raw": reads(func(a *app, tx *gorm.DB) (n int64) {
			a.NoError(tx.Raw("SELECT COUNT(*) FROM outbox_events").Find(&n).Error)
			return n
		}),
		"Table": reads(func(a *app, tx *gorm.DB) (n int64) {
			a.NoError(tx.Table("outbox_events").Count(&n).Error)
			return n
		}),
		"Stored": reads(func(a *app, tx *gorm.DB) int64 { return int64(len(storedNames(a.t, tx))) }),
		"SQLTx, taken first": func(a *app) {
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				raw, err := gormplugin.SQLTx(tx)
				a.NoError(err)
				a.NoError(tx.Save(with(&Order{}, "a")).Error)
				_, err = raw.Exec(plainInsert)
				return err
			}))
			a.Equal([]string{"a", "b"}, storedNames(a.t, a.db))
		},
		"a savepoint past GORM": inOrder(func(a *app, tx *gorm.DB) {
			exec := func(statement string) {
				pool := tx.Statement.ConnPool
				if prepared, ok := pool.(*gorm.PreparedStmtTX); ok {
					pool = prepared.Tx
				}
				_, err := pool.ExecContext(a.t.Context(), statement)
				a.NoError(err)
			}
			exec("SAVEPOINT own")
			a.NoError(tx.Save(with(&Order{}, "phantom")).Error)
			exec("ROLLBACK TO SAVEPOINT own")
			exec(plainInsert)
		}),
		"an invalid event fails its own write": func(a *app) {
			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
				a.NoError(tx.Save(with(&Order{}, "a")).Error)
				a.ErrorIs(tx.Save(with(&Order{}, " ")).Error, outbox.ErrInvalidEvent)
				return nil
			}), gormplugin.ErrCommitRefused)
			a.Empty(storedNames(a.t, a.db))
		},
	})
}

// MySQL rolls the victim of a deadlock back, and commits its later statements one by one.
func TestIgnoredDeadlockCommitsNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			db := open(t, testenv.NewDatabase(t, kind), "default")
			require.NoError(t, db.Create(new(make([]Item, 2))).Error)
			var locked, ended sync.WaitGroup
			locked.Add(2)
			var errs [2]error
			for i := range uint(2) {
				ended.Go(func() {
					errs[i] = db.Transaction(func(tx *gorm.DB) error {
						tx.Save(with(&Item{ID: 1 + i, Name: "mine"}, "before"))
						locked.Done()
						locked.Wait()
						tx.Model(&Item{ID: 2 - i}).Update("name", "theirs")
						tx.Save(with(&Order{}, "after"))
						return nil
					})
				})
			}
			ended.Wait()
			require.NotEqual(t, errs[0] == nil, errs[1] == nil, errs)
			require.Equal(t, []string{"before", "after"}, storedNames(t, db))
			var orders int64
			require.NoError(t, db.Model(&Order{}).Count(&orders).Error)
			require.EqualValues(t, 1, orders)
		})
	}
}

func TestIgnoredFailureThatLeavesTheTransactionOpen(t *testing.T) {
	t.Parallel()
	for _, kind := range []testenv.Kind{testenv.SQLite, testenv.MySQL, testenv.MariaDB} {
		db := open(t, testenv.NewDatabase(t, kind), "default")
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Create(with(&Item{ID: 1}, "a")).Error)
			require.Error(t, tx.Create(&Item{ID: 1}).Error)
			return nil
		}))
		require.Equal(t, []string{"a"}, storedNames(t, db))
	}
}

func TestKeyFunctionSeesTheContextOfEachWrite(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		require.NoError(t, open(t, d, "default").Table("items_03").AutoMigrate(&struct {
			ID   uint
			Name string
		}{}))
		db := d.Gorm(t, gorm.Config{})
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{Key: func(ctx context.Context, key outbox.Key) outbox.Key {
			tenant, ok := ctx.Value(tenantKey{}).(string)
			if !ok {
				return outbox.Key{}
			}
			return outbox.Key{Type: strings.TrimSuffix(key.Type, "_03"), ID: tenant + "/" + key.ID}
		}})))
		as := func(tx *gorm.DB, tenant string) *gorm.DB {
			return tx.WithContext(context.WithValue(t.Context(), tenantKey{}, tenant))
		}
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, as(tx, "a").Create(with(&Item{}, "x")).Error)
			require.NoError(t, as(tx, "b").Table("items_03").Omit("order_id").Create(with(&Item{}, "x")).Error)
			return gormplugin.Emit(tx, note{Name: "keyless"})
		}))
		require.ErrorIs(t, db.Create(with(&Item{}, "no tenant")).Error, outbox.ErrInvalidEvent)
		var got []string
		for _, m := range outboxtest.Stored(t, gormplugin.Stored(db)) {
			got = append(got, fmt.Sprintln(m.Topic, m.Key, string(m.Payload)))
		}
		require.Equal(t, []string{"items {items a/1} {\"id\":1}\n", "items {items b/1} {\"id\":1}\n", "keyless { } {\"id\":0}\n"}, got)
	})
}

func TestRollbackToASavepointByAnyRoute(t *testing.T) {
	const rollBack = "ROLLBACK TO SAVEPOINT s"
	by := func(route func(a *app, tx *gorm.DB)) func(*app) {
		return func(a *app) {
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Save(with(&Order{}, "kept")))
				a.ok(tx.SavePoint("s"))
				a.ok(tx.Save(with(&Order{}, "undone")))
				route(a, tx)
				return nil
			}))
			a.Equal(1, a.rows("1 = 1"))
			a.stored("kept")
		}
	}
	cases := map[string]func(*app){
		"a comment": by(func(a *app, tx *gorm.DB) { a.ok(tx.Exec("/* why */ " + rollBack)) }),
		"Find":      by(func(a *app, tx *gorm.DB) { a.ok(tx.Raw(rollBack).Find(&[]int{})) }),
		"SQLTx": by(func(a *app, tx *gorm.DB) {
			raw, err := gormplugin.SQLTx(tx)
			a.NoError(err)
			_, err = raw.Exec(rollBack)
			a.NoError(err)
		}),
		"after a failure": by(func(a *app, tx *gorm.DB) {
			a.Error(tx.Session(&gorm.Session{}).Table("missing").Find(&[]Item{}).Error)
			a.ok(tx.RollbackTo("s"))
		}),
	}
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db := open(t, d, "default")
		for name, run := range cases {
			t.Run(name, func(t *testing.T) { run(newApp(t, d, db)) })
		}
	})
}

func TestRowsThatCommitByThemselvesHaveTheirEvents(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db := open(t, d, "default")
		for _, statement := range []string{"COMMIT", "ROLLBACK", "CREATE TABLE extra (id int)"} {
			a := newApp(t, d, db)
			a.undone(func(tx *gorm.DB) *gorm.DB {
				a.ok(tx.Exec(statement))
				return tx.Save(with(&Order{}, "a"))
			})
			a.Len(a.messages(), a.rows("1 = 1"), statement)
		}
	})
}
