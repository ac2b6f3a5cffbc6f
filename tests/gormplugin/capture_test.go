package gormplugin_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// Cart is a domain entity that rows embed.
type Cart struct {
	outbox.Recorder
	ID     uint
	Status string
}

type cartRow struct {
	Domain Cart `gorm:"embedded"`
}

func (cartRow) TableName() string { return "orders" }

type twoRecorders struct {
	outbox.Recorder
	Cart
}

func (twoRecorders) TableName() string { return "orders" }

// cartHistory has a key of its own, and a copy of a cart.
type cartHistory struct {
	ID   uint
	Cart `gorm:"-"`
	Name string
}

func (cartHistory) TableName() string { return "items" }

func (Cart) TableName() string { return "orders" }

func TestEventsReachTheirOwnRow(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"an entity in an embedded field": func(a *app) {
			row := &cartRow{Domain: *with(&Cart{}, "a")}
			a.ok(a.db.Save(row))
			with(&row.Domain, "b")
			a.ok(a.db.Save(row))
			with(&row.Domain, "reloaded")
			a.ok(a.db.First(row))
			a.ok(a.db.Save(row))
			a.stored("a", "b")
			a.belongs("a", "orders", row.Domain.ID)
		},
		"two recorders": func(a *app) {
			rows := []twoRecorders{*with(&twoRecorders{Cart: *with(&Cart{}, "inner")}, "outer")}
			a.ok(a.db.Clauses(clause.Returning{}).Create(&rows))
			with(&rows[0].Cart, "updated")
			a.ok(a.db.Save(&rows[0]))
			a.stored("inner", "outer", "updated")
			a.belongs("inner", "orders", rows[0].ID)
		},
		"a copy in a history row": func(a *app) {
			cart := with(&Cart{ID: a.existing().ID}, "paid")
			a.ErrorIs(a.db.Create(&cartHistory{Cart: *cart}).Error, gormplugin.ErrAmbiguous)
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Save(cart))
				return tx.Create(&cartHistory{Cart: *cart}).Error
			}))
			a.stored("paid")
			a.belongs("paid", "orders", cart.ID)
		},
		"a copy of an entity that has no key yet": func(a *app) {
			cart := with(&Cart{}, "placed")
			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Create(&cartHistory{Cart: *cart}))
				a.ErrorIs(tx.Save(cart).Error, gormplugin.ErrAmbiguous)
				return nil
			}), gormplugin.ErrCommitRefused)
			a.stored()
		},
		"For says that the row is the embedded entity's": func(a *app) {
			cart := with(&Cart{ID: 77}, "a")
			row := &cartHistory{Cart: *cart}
			a.ok(a.handing(cart).Create(row))
			a.stored("a")
			a.belongs("a", "items", row.ID)
		},
		"values that are lent to another row": func(a *app) {
			one, two := with(a.existing(), "a"), a.existing()
			one.Status = "paid"
			a.ok(a.db.Model(&Order{}).Where("id = ?", two.ID).Select("status").Updates(one))
			a.ok(a.db.Model(two).Select("status").Updates(one))
			a.ok(a.db.Model(one).Where("id = ?", two.ID).Or("version = 9").Unscoped().Update("version", 1))
			a.stored()
			a.ok(a.db.Model(&Order{}).Where("id = ?", one.ID).Select("status").Updates(one))
			a.belongs("a", "orders", one.ID)
		},
		"Assign and Attrs": func(a *app) {
			var out Order
			a.ok(a.db.Where("status = 'a'").Attrs(with(&Order{Status: "a"}, "attrs")).FirstOrCreate(&out))
			unused := with(&Order{Version: 5}, "unused")
			a.ok(a.db.Where("status = 'a'").Attrs(unused).Assign(*with(&Order{Version: 2}, "assigned")).FirstOrCreate(&Order{}))
			a.ok(a.db.Where("status = 'b'").Assign(with(&Cart{Status: "b"}, "mapped")).FirstOrCreate(&purchaseRow{}))
			a.ok(a.db.Assign(unused).Create(&Order{}))
			a.stored("attrs", "assigned", "mapped")
			a.belongs("attrs", "orders", out.ID)
			a.belongs("assigned", "orders", out.ID)
		},
		"the caller's transaction is rolled back, and the next has a further event": func(a *app) {
			order := a.existing()
			save := func(tx *sql.Tx) {
				db := a.db.WithContext(a.t.Context())
				db.Statement.ConnPool = tx
				a.ok(db.Save(order))
			}
			order.Record(added{"a"})
			a.inSQLTx(false, save)
			order.Record(added{"b"})
			a.inSQLTx(true, save)
			a.payloads(`{"Item":"a"}`, `{"Item":"b"}`)
		},
	})
}

func TestAssociationModeStoresOrFails(t *testing.T) {
	const refusal = "save or delete the entity first"
	withItems := func(a *app) *Order {
		order := &Order{Items: []*Item{{}, {}}}
		a.ok(a.db.Create(order))
		return order
	}
	linked := func(a *app, order *Order) int { return int(a.db.Model(order).Association("Items").Count()) }
	everywhere(t, map[string]func(*app){
		"unlinking with events fails": func(a *app) {
			for name, unlink := range map[string]func(*Order, *gorm.Association) error{
				"Delete, the owner's": func(o *Order, items *gorm.Association) error { return items.Delete(with(o, "a").Items[0]) },
				"Delete, the child's": func(o *Order, items *gorm.Association) error { return items.Delete(o.Items[0], with(o.Items[1], "a")) },
				"Replace":             func(o *Order, items *gorm.Association) error { with(o.Items[1], "a"); return items.Replace(o.Items[0]) },
				"Clear, the owner's":  func(o *Order, items *gorm.Association) error { with(o, "a"); return items.Clear() },
				"Clear, the child's":  func(o *Order, items *gorm.Association) error { with(o.Items[0], "a"); return items.Clear() },
			} {
				for _, unscoped := range []bool{false, true} {
					order := withItems(a)
					items := a.db.Model(order).Association("Items")
					items.Unscope = unscoped
					a.ErrorContains(unlink(order, items), refusal, name)
					a.Len(order.Items, 2, name)
					a.Equal(2, linked(a, order), name)
				}
			}
			a.stored()
		},
		"the repair": func(a *app) {
			order := with(withItems(a), "a")
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Save(order))
				return tx.Model(order).Association("Items").Delete(order.Items[0])
			}))
			a.Equal(1, linked(a, order))
			a.stored("a")
		},
		"Replace stores the owner's and a new child's": func(a *app) {
			order := with(withItems(a), "a")
			a.NoError(a.db.Model(order).Association("Items").Replace(with(&Item{}, "b"), order.Items[0]))
			a.Equal(2, linked(a, order))
			a.stored("a", "b")
		},
		"a parent": func(a *app) {
			order := withItems(a)
			item := with(order.Items[0], "a")
			a.ErrorContains(a.db.Model(item).Association("Order").Delete(order), refusal)
			a.ErrorContains(a.db.Model(item).Association("Order").Unscoped().Delete(order), refusal)
			a.Equal(1, a.rows("1 = 1"))
			a.NoError(a.db.Model(item).Association("Order").Clear())
			a.stored("a")
			a.NoError(a.db.Model(order.Items[1]).Association("Order").Delete(with(order, "b")))
			a.Zero(linked(a, order))
			item = &Item{Order: withItems(a)}
			a.ok(a.db.Create(item))
			a.NoError(a.db.Model(item).Association("Order").Delete(with(item.Order, "c")))
			a.Zero(item.OrderID, "GORM takes the parent from the struct too")
		},
		"For": func(a *app) {
			order := withItems(a)
			a.NoError(a.handing(with(&purchase{}, "appended")).Model(order).Association("Items").Append(&Item{}))
			a.ErrorIs(a.handing(with(&purchase{}, "no key")).Model(order).Association("Items").Delete(order.Items[0]), outbox.ErrInvalidEvent)
			a.NoError(a.handing(with(&keyedPurchase{id: 1}, "deleted")).Model(order).Association("Items").Delete(order.Items[0]))
			a.stored("appended", "deleted")
			a.belongs("appended", "orders", order.ID)
		},
	})
}

func TestAWriteWithoutThePlugin(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db := d.Gorm(t, gorm.Config{DisableForeignKeyConstraintWhenMigrating: true})
		require.NoError(t, db.AutoMigrate(models...))
		a := &app{require.New(t), t, db, d.Kind}
		order := with(a.existing(), "a")
		_, genericErr := gorm.G[Order](db).Where("1 = 1").Updates(context.Background(), *order)
		a.ErrorContains(genericErr, gormplugin.ErrNotRegistered.Error())
		for i, result := range []*gorm.DB{
			db.Create(with(&Order{}, "a")),
			db.Create([]Order{{}, *with(&Order{}, "a")}),
			db.Create(&Order{Items: []*Item{with(&Item{}, "a")}}),
			db.Create(&cartRow{Domain: *with(&Cart{}, "a")}),
			db.Create(&Account{}),
			db.Save(order),
			db.Model(order).UpdateColumn("status", "paid"),
			db.Delete(order),
			db.Unscoped().Delete(order),
		} {
			a.ErrorContains(result.Error, gormplugin.ErrNotRegistered.Error(), "write %d", i)
		}
		a.Equal(1, a.rows("1 = 1"))
		a.Equal(1, a.rows("status = 'new'"))

		// Without events, the SQL is that of a model without a recorder.
		sqlOf := func(model any) (statements []string) {
			log := &transcript{Interface: db.Logger}
			logged := db.Session(&gorm.Session{Logger: log})
			a.ok(logged.Create(model))
			a.ok(logged.Save(model))
			a.ok(logged.Delete(model))
			return log.lines
		}
		a.Equal(sqlOf(&purchaseRow{ID: 50}), sqlOf(&Cart{ID: 50}))
	})
}
