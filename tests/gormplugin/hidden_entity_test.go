package gormplugin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// encoded makes its own payload.
type encoded struct {
	id uint `outbox:"id"`
}

func (encoded) EventName() string { return "encoded" }

func (e encoded) MarshalEvent() ([]byte, string, error) {
	return fmt.Appendf(nil, "order %d", e.id), "text/plain", nil
}

// forgetful leaves its ID out of its payload.
type forgetful struct {
	outbox.Raw
	ID uint `outbox:"id"`
}

func TestEncodersGetTheID(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"or fail": func(a *app) {
			order := &Order{}
			order.Record(encoded{})
			order.Record(&encoded{})
			a.ok(a.db.Create(order))
			order.Record(forgetful{Raw: outbox.Raw{Name: "a", Payload: []byte("a")}})
			a.ErrorIs(a.db.Save(order).Error, outbox.ErrInvalidEvent)
			a.payloads(fmt.Sprint("order ", order.ID), fmt.Sprint("order ", order.ID))
		},
	})
}

// coded has one item by its key, and others by its status.
type coded struct {
	outbox.Recorder
	ID     uint
	Status string
	Item   *Item   `gorm:"foreignKey:OrderID"`
	Named  []*Item `gorm:"foreignKey:Name;references:Status"`
}

func (coded) TableName() string { return "orders" }

func TestEntitiesThatGormHides(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"Set with an association": func(a *app) {
			order := &Order{Items: []*Item{{}}}
			a.ok(a.db.Create(order))
			with(order, "a")
			for _, op := range []clause.AssociationOpType{clause.OpUnlink, clause.OpDelete, clause.OpUpdate, clause.OpCreate} {
				set := []clause.Assignment{{Column: clause.Column{Name: "name"}, Value: "x"}}
				_, err := gorm.G[Order](a.db, gormplugin.For(order)).Where("id = ?", order.ID).
					Set(clause.Association{Association: "Items", Type: op, Set: set}).Update(a.t.Context())
				a.ErrorIs(err, gormplugin.ErrAmbiguous)
			}
			_, err := gorm.G[Item](a.db, gormplugin.For(order)).Where("order_id = ?", order.ID).
				Set(clause.Association{Association: "Order", Type: clause.OpDelete}).Update(a.t.Context())
			a.ErrorIs(err, gormplugin.ErrAmbiguous)
			_, err = gorm.G[Order](a.db).Scopes(func(stmt *gorm.Statement) { stmt.DB.Clauses(gormplugin.For(order)) }).Where("id = ?", order.ID).
				Set(clause.Association{Association: "Items", Type: clause.OpUnlink}).Update(a.t.Context())
			a.ErrorIs(err, gormplugin.ErrAmbiguous, "in a scope")
			a.EqualValues(1, a.db.Find(&[]Item{}, "order_id = ? AND name = ''", order.ID).RowsAffected)
			a.ok(a.db.Save(order))
			a.stored("a")

			_, err = gorm.G[Order](a.db, gormplugin.For(order)).Where("id = ?", order.ID).
				Set(clause.Association{Association: "Items", Type: clause.OpUnlink}).Update(a.t.Context())
			a.NoError(err, "without events")
		},
		"a first child that has no values yet": func(a *app) {
			a.NoError(a.db.Model(with(&coded{ID: a.existing().ID}, "a")).Association("Item").Append(&Item{}))
			a.stored("a")
		},
		"an association by another column": func(a *app) {
			owner := with(&coded{ID: a.existing().ID, Status: "new"}, "a")
			a.ErrorIs(a.db.Model(owner).Association("Named").Delete(&Item{ID: 1}), gormplugin.ErrAmbiguous)
		},
		"FirstOrCreate's conditions": func(a *app) {
			var created Order
			a.ok(a.db.FirstOrCreate(&created, with(&Order{Status: "x"}, "a")))
			a.Equal("x", created.Status)
			a.belongs("a", "orders", created.ID)
			found, itself := with(&Order{Status: "x"}, "found"), with(&Order{Status: "y"}, "b")
			a.ok(a.db.FirstOrCreate(&Order{}, found))
			a.pending(found, "found")
			a.ok(a.db.FirstOrCreate(itself, itself))
			a.ErrorIs(a.db.FirstOrCreate(&purchaseRow{}, with(&Order{Status: "z"}, "c")).Error, gormplugin.ErrAmbiguous)
			a.Equal(2, a.rows("1 = 1"))
			a.stored("a", "b")
		},
		"another table after a rollback": func(a *app) {
			p := with(&purchase{}, "a")
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Clauses(gormplugin.For(p)).Save(&purchaseRow{}) })
			a.ErrorIs(a.handing(p).Create(&Item{}).Error, gormplugin.ErrStaleEvents)
			a.ok(a.handing(p).Save(&purchaseRow{}))
			a.stored("a")
		},
	})
}

func TestUpdateFromAnEntityNeedsThePlugin(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a, plain := newApp(t, d, open(t, d, "default")), d.Gorm(t, gorm.Config{})
		row, order := &purchaseRow{ID: a.existing().ID}, with(&Order{Status: "paid"}, "a")
		require.ErrorIs(t, plain.Model(row).Updates(order).Error, gormplugin.ErrNotRegistered)
		require.ErrorIs(t, plain.Model(row).UpdateColumns(*order).Error, gormplugin.ErrNotRegistered)
		a.Zero(a.rows("status = 'paid'"))
		a.ok(plain.Model(row).Updates(&Order{Status: "sent"}))
		a.ok(a.db.Model(row).Updates(order))
		a.Equal("paid", row.Status)
		a.stored("a")
	})
}
