package gormplugin_test

import (
	"context"
	"strconv"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestCreates(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"Save with a zero key": func(a *app) {
			order := with(&Order{}, "a", "b")
			a.ok(a.db.Save(order))
			a.ok(a.db.Save(order))
			a.stored("a", "b")
			a.belongs("b", "orders", order.ID)
			a.pending(order)
		},
		"1,000 events in one Save": func(a *app) {
			var names []string
			for i := range 1000 {
				names = append(names, strconv.Itoa(i))
			}
			a.ok(a.db.Save(with(&Order{}, names...)))
			a.stored(names...)
		},
		"Save of a slice": func(a *app) {
			orders := []Order{*with(&Order{}, "a"), {}, *with(&Order{}, "b")}
			a.ok(a.db.Save(&orders))
			a.ok(a.db.Save(&orders))
			a.stored("a", "b")
			a.belongs("b", "orders", orders[2].ID)
		},
		"Save with a key whose row is missing": func(a *app) {
			a.ok(a.db.Save(with(&Order{ID: 1e6}, "a")))
			a.stored("a")
			a.belongs("a", "orders", 1e6)
		},
		"Save whose second transaction fails": func(a *app) {
			other := &Order{Code: new("taken")}
			a.ok(a.db.Create(other))
			order := with(&Order{ID: 2e6, Code: new("taken")}, "a")
			err := a.db.Save(order).Error
			if a.kind == testenv.MariaDB { // GORM overwrites the other row, and the entity takes its key.
				a.belongs("a", "orders", other.ID)
				return
			}
			a.Error(err)
			a.stored()
			a.pending(order, "a")
		},
		"DoNothing on one row": func(a *app) {
			inserted, skipped := with(&Order{Code: new("x")}, "inserted"), with(&Order{Code: new("x")}, "skipped")
			a.ok(a.db.Clauses(clause.OnConflict{DoNothing: true}).Create(inserted))
			a.ok(a.db.Clauses(clause.OnConflict{DoNothing: true}).Create(skipped))
			a.stored("inserted")
			a.pending(skipped, "skipped")
		},
		"DoNothing on a batch": func(a *app) {
			err := a.db.Clauses(clause.OnConflict{DoNothing: true}).Create([]*Order{with(&Order{}, "a"), {}}).Error
			a.ErrorIs(err, gormplugin.ErrAmbiguous)
			a.ErrorContains(err, "one by one")
			a.Zero(a.rows("1 = 1"))
			a.ok(a.db.Clauses(clause.OnConflict{DoNothing: true}).Create([]*Order{{}, {}}))
		},
		"batch upsert with generated keys": func(a *app) {
			a.ok(a.db.Create(&Order{Code: new("x")}))
			orders := []*Order{with(&Order{Code: new("x")}, "a"), with(&Order{Code: new("y")}, "b")}
			err := a.db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "code"}}, UpdateAll: true}).Create(orders).Error
			if a.onMySQL() {
				a.ErrorIs(err, gormplugin.ErrAmbiguous)
				a.stored()
				return
			}
			a.NoError(err)
			a.Equal(1, a.rows("id = ? AND code = 'x'", orders[0].ID))
			a.belongs("a", "orders", orders[0].ID)
		},
		"upsert of one row on another unique key": func(a *app) {
			first := &Order{Code: new("x")}
			a.ok(a.db.Create(first))
			upsert := clause.OnConflict{Columns: []clause.Column{{Name: "code"}}, DoUpdates: clause.AssignmentColumns([]string{"status"})}
			a.ok(a.db.Clauses(upsert).Create(with(&Order{Code: new("x"), Status: "paid"}, "a")))
			a.belongs("a", "orders", first.ID)
		},
		"Returning on a slice": func(a *app) {
			orders := []Order{*with(&Order{}, "a"), *with(&Order{}, "b")}
			a.ok(a.db.Clauses(clause.Returning{}).Create(&orders))
			a.stored("a", "b")
			a.belongs("b", "orders", orders[1].ID)
		},
		"CreateInBatches": func(a *app) {
			orders := []*Order{with(&Order{}, "a"), with(&Order{Code: new("x")}, "b"), with(&Order{Code: new("x")}, "c")}
			a.Error(a.db.CreateInBatches(orders, 2).Error)
			a.Len(a.messages(), a.rows("1 = 1"))
			orders[2].Code = nil
			a.ok(a.db.CreateInBatches(orders[a.rows("1 = 1"):], 2))
			a.stored("a", "b", "c")
		},
		"FirstOrCreate": func(a *app) {
			a.ok(a.db.FirstOrCreate(with(&Order{}, "created"), Order{Status: "x"}))
			found := with(&Order{}, "created again")
			a.ok(a.db.FirstOrCreate(found, Order{Status: "x"}))
			a.ok(a.db.Save(found))
			a.stored("created")
		},
		"DryRun and ToSQL": func(a *app) {
			order := with(&Order{}, "a")
			a.ok(a.db.Session(&gorm.Session{DryRun: true}).Create(order))
			a.NotEmpty(a.db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Model(order).Where("1 = 1").Update("status", "x") }))
			a.stored()
			a.ok(a.db.Create(order))
			a.stored("a")
		},
		"sessions": func(a *app) {
			a.ok(a.db.Session(&gorm.Session{SkipHooks: true}).Create(with(&Order{}, "a")))
			a.ok(a.db.Session(&gorm.Session{PrepareStmt: true}).Create(with(&Order{}, "b")))
			a.ok(a.db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(with(&Order{}, "c")))
			a.ok(a.db.Table("orders").Create(with(&Order{}, "d")))
			order := with(&Order{}, "e")
			a.NoError(a.db.Connection(func(conn *gorm.DB) error { return conn.Create(order).Error }))
			a.NoError(gorm.G[Order](a.db).Create(context.Background(), with(&Order{}, "f")))
			a.stored("a", "b", "c", "d", "e", "f")
			a.pending(order)
		},
	})
}

func TestUpdatesAndDeletes(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"no value changes": func(a *app) {
			order := a.existing()
			a.ok(a.db.Save(with(order, "a")))
			a.ok(a.db.Model(with(order, "b")).Update("status", "new"))
			a.stored("a", "b")
		},
		"the entity in Model, Dest or both": func(a *app) {
			order := a.existing()
			a.ok(a.db.Model(with(order, "a")).Updates(map[string]any{"status": "a"}))
			a.ok(a.db.Updates(with(order, "b")))
			a.ok(a.db.Model(order).Updates(with(order, "c")))
			a.ok(a.db.Model(&Order{}).Where("id = ?", order.ID).Updates(with(order, "d")))
			a.ok(a.db.Model(with(order, "e")).UpdateColumn("version", gorm.Expr("version + 1")))
			a.ok(a.db.Model(order).UpdateColumns(with(&Order{Status: "f"}, "f")))
			a.stored("a", "b", "c", "d", "e", "f")
			a.belongs("d", "orders", order.ID)
			a.belongs("f", "orders", order.ID)
		},
		"by value": func(a *app) {
			order := with(a.existing(), "a")
			_, err := gorm.G[Order](a.db).Where("id = ?", order.ID).Updates(context.Background(), *order)
			a.NoError(err)
			a.ok(a.db.Model(order).Updates(*with(order, "b")))
			a.ok(a.db.Save(order))
			a.stored("a", "b")
		},
		"generic Update and Delete with For": func(a *app) {
			order, other := a.existing(), a.existing()
			_, err := gorm.G[Order](a.db, gormplugin.For(with(order, "a"))).Where("status = ?", "new").Update(context.Background(), "status", "paid")
			a.NoError(err)
			a.Equal(1, a.rows("status = 'paid'"))
			_, err = gorm.G[Order](a.db, gormplugin.For(with(other, "b"))).Where("1 = 1").Delete(context.Background())
			a.NoError(err)
			a.Equal(1, a.rows("1 = 1"))
			a.stored("a", "b")
			a.belongs("b", "orders", other.ID)
		},
		"optimistic lock": func(a *app) {
			order := with(a.existing(), "a")
			a.ok(a.db.Model(order).Where("version = 7").Update("status", "paid"))
			a.stored()
			a.pending(order, "a")
			a.ok(a.db.Model(order).Where("version = 0").Update("status", "paid"))
			a.stored("a")
		},
		"deletes": func(a *app) {
			soft, hard, missing := with(a.existing(), "soft"), with(a.existing(), "hard"), with(&Order{ID: 3e6}, "missing")
			a.ok(a.db.Delete(soft))
			a.ok(a.db.Unscoped().Delete(hard))
			a.ok(a.db.Delete(missing))
			a.stored("soft", "hard")
			a.pending(missing, "missing")
		},
		"slices": func(a *app) {
			orders := []*Order{with(a.existing(), "a"), with(a.existing(), "b")}
			a.ok(a.db.Model(&orders).Update("status", "new"))
			with(orders[1], "c")
			a.ok(a.db.Delete(&orders))
			a.stored("a", "b", "c")
		},
		"slices of which some rows match": func(a *app) {
			orders := []*Order{with(a.existing(), "a"), {ID: 4e6}}
			a.ErrorIs(a.db.Model(&orders).Update("status", "paid").Error, gormplugin.ErrAmbiguous)
			orders[0].ClearEvents()
			with(orders[0], "b")
			a.ErrorIs(a.db.Delete(&orders).Error, gormplugin.ErrAmbiguous)
			a.Equal(1, a.rows("status = 'new'"))
			a.stored()
		},
	})
}

func TestAssociations(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"new children, in the order recorded": func(a *app) {
			order := with(&Order{}, "a")
			order.Items = []*Item{with(&Item{}, "b"), with(&Item{}, "c")}
			a.ok(a.db.Create(with(order, "d")))
			a.stored("a", "b", "c", "d")
			a.belongs("c", "items", order.Items[1].ID)
		},
		"a cycle": func(a *app) {
			order := with(&Order{}, "a")
			order.Items = []*Item{with(&Item{Order: order}, "b")}
			a.ok(a.db.Create(order))
			a.stored("a", "b")
			a.belongs("a", "orders", order.ID)
		},
		"a new parent": func(a *app) {
			item := with(&Item{}, "a")
			item.Order = with(&Order{}, "b")
			a.ok(a.db.Create(item))
			a.stored("a", "b")
		},
		"a new parent that conflicts with a row": func(a *app) {
			a.ok(a.db.Create(&Order{Code: new("x")}))
			a.ErrorIs(a.db.Create(&Item{Order: with(&Order{Code: new("x")}, "a")}).Error, gormplugin.ErrAmbiguous)
			a.stored()
		},
		"Append": func(a *app) {
			order, item := with(a.existing(), "a"), with(&Item{}, "b")
			a.NoError(a.db.Model(order).Association("Items").Append(item))
			a.ok(a.db.Save(order))
			a.stored("a", "b")
			a.belongs("b", "items", item.ID)
		},
		"an existing child": func(a *app) {
			order := &Order{Items: []*Item{{}}}
			a.ok(a.db.Create(order))
			with(order.Items[0], "changed").Name = "x"
			order.Items = append(order.Items, with(&Item{}, "added"))
			a.ok(a.db.Save(order))
			a.stored("added")
			a.belongs("added", "items", order.Items[1].ID)
			a.pending(order.Items[0], "changed")
			a.ok(a.db.Session(&gorm.Session{FullSaveAssociations: true}).Save(order))
			a.stored("added", "changed")
		},
		"Delete with Select": func(a *app) {
			order := &Order{Items: []*Item{{}, {}}}
			a.ok(a.db.Create(order))
			with(order.Items[1], "child")
			a.ok(a.db.Select("Items").Delete(with(order, "parent")))
			a.stored("child", "parent")
			a.belongs("child", "items", order.Items[1].ID)
		},
		"Delete without Select": func(a *app) {
			order := &Order{Items: []*Item{{}}}
			a.ok(a.db.Create(order))
			with(order.Items[0], "child")
			a.ok(a.db.Delete(order))
			a.stored()
		},
	})
}
