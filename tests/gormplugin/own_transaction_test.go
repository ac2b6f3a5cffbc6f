package gormplugin_test

import (
	"database/sql"
	"testing"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
)

// on returns a handle on the caller's own transaction.
func (a *app) on(tx gorm.ConnPool) *gorm.DB {
	db := a.db.WithContext(a.t.Context())
	db.Statement.ConnPool = tx
	return db
}

func (a *app) appendRecorded(tx *sql.Tx, p *keyedPurchase) {
	store, err := gormplugin.Store(a.db)
	a.NoError(err)
	a.NoError(store.AppendRecorded(a.t.Context(), tx, p))
}

func TestEventsOfTheCallersTransaction(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"a different write after its rollback": func(a *app) {
			order := with(a.existing(), "a")
			a.inSQLTx(false, func(tx *sql.Tx) { a.ok(a.on(tx).Save(order)) })
			a.ErrorIs(a.db.Model(order).Update("status", "a").Error, gormplugin.ErrStaleEvents)
			a.ErrorIs(a.db.Model(with(order, "b")).Update("status", "a b").Error, gormplugin.ErrStaleEvents)
			a.ok(a.db.Save(order))
			a.stored("a", "b")
		},
		"ClearEvents after its commit": func(a *app) {
			order := with(a.existing(), "a")
			a.inSQLTx(true, func(tx *sql.Tx) { a.ok(a.on(tx).Save(order)) })
			order.ClearEvents()
			a.ok(a.db.Model(with(order, "b")).Update("status", "b"))
			a.stored("a", "b")
		},
		"two writes in one of an unknown type": func(a *app) {
			order := with(a.existing(), "a")
			a.inSQLTx(true, func(tx *sql.Tx) {
				db := a.on(&struct{ *sql.Tx }{tx})
				a.ok(db.Save(order))
				a.ok(db.Model(with(order, "b")).Update("status", "b"))
			})
			a.stored("a", "b")
		},
		"For and AppendRecorded, in either order": func(a *app) {
			both := func(db *gorm.DB, tx *sql.Tx) {
				first, second := with(&keyedPurchase{id: 1}, "a"), with(&keyedPurchase{id: 2}, "b")
				a.ok(db.Clauses(gormplugin.For(first)).Save(&purchaseRow{}))
				a.appendRecorded(tx, first)
				a.appendRecorded(tx, second)
				a.ok(db.Clauses(gormplugin.For(with(second, "c"))).Save(&purchaseRow{}))
			}
			a.inSQLTx(true, func(tx *sql.Tx) { both(a.on(tx), tx) })
			a.NoError(a.db.Transaction(func(db *gorm.DB) error {
				tx, err := gormplugin.SQLTx(db)
				a.NoError(err)
				both(db, tx)
				return nil
			}))
			a.stored("a", "b", "c", "a", "b", "c")
		},
		"AppendRecorded and For, both undone by a savepoint": func(a *app) {
			p := with(&keyedPurchase{id: 1}, "a")
			a.NoError(a.db.Transaction(func(db *gorm.DB) error {
				tx, err := gormplugin.SQLTx(db)
				a.NoError(err)
				a.ok(db.SavePoint("s"))
				a.appendRecorded(tx, p)
				a.ok(db.Clauses(gormplugin.For(p)).Save(&purchaseRow{}))
				a.ok(db.RollbackTo("s"))
				return db.Clauses(gormplugin.For(p)).Save(&purchaseRow{}).Error
			}))
			a.stored("a")
		},
	})
}
