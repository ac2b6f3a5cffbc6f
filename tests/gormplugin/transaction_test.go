package gormplugin_test

import (
	"context"
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestRetries(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"the same write after a rollback": func(a *app) {
			order := with(&Order{}, "a")
			id := outboxtest.Pending(a.t, order)[0].ID
			a.undone(func(tx *gorm.DB) *gorm.DB {
				defer func() { a.Len(outboxtest.Stored(a.t, gormplugin.Stored(tx)), 1) }()
				return tx.Save(order)
			})
			a.Zero(a.rows("1 = 1"))
			a.stored()
			a.ok(a.db.Save(order))
			a.stored("a")
			a.Equal(id, a.messages()[0].ID)
		},
		"a full Save after a panic": func(a *app) {
			order := with(a.existing(), "a")
			a.Panics(func() {
				_ = a.db.Transaction(func(tx *gorm.DB) error { panic(tx.Model(order).Update("status", "paid").Error) })
			})
			a.ok(a.db.Save(order))
			a.stored("a")
		},
		"a failed commit": func(a *app) {
			order := with(a.existing(), "a")
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			a.Error(a.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
				defer cancel()
				return tx.Save(order).Error
			}))
			a.ok(a.db.Save(order))
			a.stored("a")
		},
		"the command again": func(a *app) {
			order := with(a.existing(), "paid")
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Save(order) })
			err := a.db.Save(with(order, "paid")).Error
			a.ErrorIs(err, gormplugin.ErrStaleEvents)
			a.ErrorContains(err, "reload it, or call its ClearEvents")
			a.stored()
			order.ClearEvents()
			a.ok(a.db.Save(with(order, "paid")))
			a.stored("paid")
		},
		"another write": func(a *app) {
			order := with(a.existing(), "paid")
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Model(order).Update("status", "paid") })
			a.ErrorIs(a.db.Model(order).Update("status", "failed").Error, gormplugin.ErrStaleEvents)
			a.Zero(a.rows("status = 'failed'"))
			a.stored()
		},
		"a reload, then the command again": func(a *app) {
			order := with(a.existing(), "paid")
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Save(order) })
			a.ok(a.db.First(order))
			a.ok(a.db.Save(with(order, "paid")))
			a.stored("paid")
		},
		"a partial select, and a reload after the write": func(a *app) {
			order := with(a.existing(), "a")
			a.ok(a.db.Select("version").First(order))
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Save(order))
				return tx.First(order).Error
			}))
			a.stored("a")
		},
		"hooks": func(a *app) {
			account := &Account{}
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Save(account) })
			a.ok(a.db.Save(account))
			a.stored("before", "after")
			a.belongs("after", "accounts", account.ID)
			account.Name = "reload"
			a.ok(a.db.Save(account))
			a.stored("before", "after", "before", "after")
		},
		"hooks that fail": func(a *app) {
			account := &Account{}
			a.ok(a.db.Session(&gorm.Session{SkipHooks: true}).Create(account))
			account.Name = "fail"
			a.ErrorIs(a.db.Save(account).Error, errBoom)
			account.Name = "panic"
			a.Panics(func() { a.db.Save(account) })
			a.stored()
			account.Name = "fine"
			a.ok(a.db.Save(account))
			a.stored("before", "after")
		},
	})
}

func TestTransactions(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"nested": func(a *app) {
			inner := with(&Order{}, "inner")
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Create(with(&Order{}, "outer")))
				a.Error(tx.Transaction(func(tx *gorm.DB) error {
					a.ok(tx.Create(inner))
					return errBoom
				}))
				return tx.Transaction(func(tx *gorm.DB) error { return tx.Create(with(&Order{}, "kept")).Error })
			}))
			a.stored("outer", "kept")
			a.pending(inner, "inner")
		},
		"RollbackTo, then again": func(a *app) {
			order, tx := with(a.existing(), "a"), a.db.Begin()
			a.ok(tx.SavePoint("here"))
			a.ok(tx.Save(order))
			a.ok(tx.RollbackTo("here"))
			a.pending(order, "a")
			a.ok(tx.Save(order))
			a.ok(tx.Commit())
			a.stored("a")
		},
		"an ignored error refuses the commit": func(a *app) {
			order := &Order{}
			order.Record(note{Name: "a"}, outbox.Metadata("event_type", "reserved"))
			err := a.db.Transaction(func(tx *gorm.DB) error {
				a.ErrorIs(tx.Create(order).Error, outbox.ErrInvalidEvent)
				return nil
			})
			a.ErrorIs(err, gormplugin.ErrCommitRefused)
			a.Zero(a.rows("1 = 1"))
		},
		"an event that cannot be encoded": func(a *app) {
			order := &Order{}
			order.Record(unencodable{})
			a.ErrorIs(a.db.Create(order).Error, outbox.ErrInvalidEvent)
			a.Zero(a.rows("1 = 1"))
		},
		"the caller's own transaction": func(a *app) {
			pool, err := a.db.DB()
			a.NoError(err)
			order := with(a.existing(), "a")
			for _, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
				a.stored()
				tx, err := pool.Begin()
				a.NoError(err)
				db := a.db.WithContext(context.Background())
				db.Statement.ConnPool = tx
				a.ok(db.Save(order))
				a.NoError(end(tx))
			}
			a.stored("a")
		},
		"a commit wakes the forwarders": func(a *app) {
			store, err := gormplugin.Store(a.db)
			a.NoError(err)
			wake, order := make(chan struct{}, 1), with(a.existing(), "a")
			defer testenv.Internals(store).Notify(relay.WakeUps{Committed: wake, OwnsAll: func() bool { return true }})()
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Save(order) })
			a.Empty(wake)
			a.ok(a.db.Save(order))
			a.Len(wake, 1)
		},
		"SQLTx": func(a *app) {
			a.undone(func(tx *gorm.DB) *gorm.DB {
				shared, err := gormplugin.SQLTx(tx)
				a.NoError(err)
				_, err = shared.Exec("INSERT INTO orders (status) VALUES ('x')")
				a.NoError(err)
				return tx.First(&Order{})
			})
			a.Zero(a.rows("1 = 1"))
		},
		"Emit": func(a *app) {
			a.ErrorIs(gormplugin.Emit(a.db, note{Name: "outside"}), gormplugin.ErrNoTransaction)
			a.undone(func(tx *gorm.DB) *gorm.DB {
				a.NoError(gormplugin.Emit(tx, note{Name: "undone"}))
				return tx
			})
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				return gormplugin.Emit(tx, note{Name: "a"}, outbox.Aggregate("carts", "42"))
			}))
			a.NoError(gormplugin.EmitAlone(a.db, note{Name: "b"}))
			a.stored("a", "b")
			a.belongs("a", "carts", 42)
		},
	})
}

type unencodable struct{ C chan int }

func (unencodable) EventName() string { return "unencodable" }
