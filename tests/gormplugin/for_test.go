package gormplugin_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"gorm.io/gen"
	"gorm.io/gen/field"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
)

// purchase is a domain entity, and purchaseRow its row.
type purchase struct{ outbox.Recorder }

type purchaseRow struct {
	ID     uint
	Status string
}

func (purchaseRow) TableName() string { return "orders" }

// keyedPurchase is a domain entity that names its key.
type keyedPurchase struct {
	outbox.Recorder
	id uint
}

func (p *keyedPurchase) OutboxAggregate() outbox.Key {
	return outbox.Key{Type: "purchases", ID: fmt.Sprint(p.id)}
}

// busyRow has a child, and a hook that writes before the row does.
type busyRow struct {
	ID    uint
	Items []*Item `gorm:"foreignKey:OrderID"`
}

func (busyRow) TableName() string { return "orders" }

func (*busyRow) BeforeCreate(tx *gorm.DB) error {
	if err := tx.WithContext(tx.Statement.Context).Exec("INSERT INTO items (name) VALUES ('raw')").Error; err != nil {
		return err
	}
	return tx.Create(&Item{}).Error
}

func (a *app) handing(entity any) *gorm.DB { return a.db.Clauses(gormplugin.For(entity)) }

func TestFor(t *testing.T) {
	ctx := context.Background()
	everywhere(t, map[string]func(*app){
		"Save, Update and Delete": func(a *app) {
			p, row := &purchase{}, &purchaseRow{}
			a.ok(a.handing(with(p, "created")).Save(row))
			a.ok(a.handing(with(p, "unchanged")).Save(row))
			a.ok(a.handing(with(p, "updated")).Model(row).Update("status", "paid"))
			a.ok(a.handing(with(p, "deleted")).Delete(row))
			a.ok(a.handing(with(p, "inserted again")).Save(row))
			names := []string{"created", "unchanged", "updated", "deleted", "inserted again"}
			a.stored(names...)
			for _, name := range names {
				a.belongs(name, "orders", row.ID)
			}
			a.pending(p)
		},
		"a map, Returning, the model's own type, and two entities": func(a *app) {
			rows, order := []purchaseRow{{}}, with(&Order{}, "own")
			a.ok(a.handing(with(&purchase{}, "map")).Model(&purchaseRow{}).Create(map[string]any{"id": 7000000, "status": "x"}))
			a.ok(a.handing(with(&purchase{}, "returning")).Clauses(clause.Returning{}).Create(&rows))
			a.ok(a.handing(order).Clauses(gormplugin.For(with(&purchase{}, "second"))).Create(order))
			a.stored("map", "returning", "own", "second")
			a.belongs("map", "orders", 7e6)
			a.belongs("returning", "orders", rows[0].ID)
			a.belongs("second", "orders", order.ID)
		},
		"gorm.G": func(a *app) {
			p, row := &purchase{}, &purchaseRow{}
			a.existing()
			a.NoError(gorm.G[purchaseRow](a.db, gormplugin.For(with(p, "a"))).Create(ctx, row))
			_, err := gorm.G[purchaseRow](a.db, gormplugin.For(with(p, "b"))).Where("id = ?", row.ID).Update(ctx, "status", "paid")
			a.NoError(err)
			_, err = gorm.G[purchaseRow](a.db, gormplugin.For(with(p, "c"))).Where("status = 'paid'").Delete(ctx)
			a.NoError(err)
			a.stored("a", "b", "c")
			a.belongs("b", "orders", row.ID)
			a.belongs("c", "orders", row.ID)
		},
		"gorm/gen": func(a *app) {
			p, row := &purchase{}, &purchaseRow{}
			query := func(event string) gen.Dao {
				var do gen.DO
				do.UseDB(a.db)
				do.UseModel(&purchaseRow{})
				return do.Clauses(gormplugin.For(with(p, event)))
			}
			id, status := field.NewUint("orders", "id"), field.NewString("orders", "status")
			a.NoError(query("a").Create([]*purchaseRow{row}))
			a.NoError(query("b").Save([]*purchaseRow{row}))
			_, err := query("c").Where(id.Eq(row.ID)).UpdateSimple(status.Value("paid"))
			a.NoError(err)
			_, err = query("d").Where(id.Eq(row.ID)).Delete()
			a.NoError(err)
			a.stored("a", "b", "c", "d")
			for _, name := range []string{"a", "b", "c", "d"} {
				a.belongs(name, "orders", row.ID)
			}
		},
		"a rollback, a miss and their retries": func(a *app) {
			p, row := with(&purchase{}, "a"), &purchaseRow{}
			handover := gormplugin.For(p)
			a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Clauses(handover).Create(&purchaseRow{}) })
			a.stored()
			a.ok(a.db.Clauses(handover).Create(row))
			a.belongs("a", "orders", row.ID)
			a.ok(a.handing(with(p, "b")).Model(row).Where("status = 'other'").Update("status", "paid"))
			a.ErrorIs(a.handing(p).Model(row).Update("status", "failed").Error, gormplugin.ErrStaleEvents)
			a.ok(a.handing(p).Model(row).Update("status", "paid"))
			a.stored("a", "b")
		},
		"several rows need a named key": func(a *app) {
			a.ErrorIs(a.handing(with(&purchase{}, "a")).Create([]*purchaseRow{{}, {}}).Error, outbox.ErrInvalidEvent)
			a.Zero(a.rows("1 = 1"))
			a.ok(a.handing(with(&keyedPurchase{id: 3}, "b")).Create([]*purchaseRow{{}, {}}))
			a.ErrorIs(a.handing(with(&purchase{}, "c")).Model(&purchaseRow{}).Where("1 = 1").Update("status", "x").Error, outbox.ErrInvalidEvent)
			a.stored("b")
			a.belongs("b", "purchases", 3)
		},
		"Exec, and no model": func(a *app) {
			p := &keyedPurchase{id: a.existing().ID}
			const plain = "UPDATE orders SET status = ? WHERE id = ? AND version IN (SELECT 0 + ?)"
			a.ok(a.handing(with(p, "changed")).Exec(plain, "paid", p.id, 0))
			a.ok(a.handing(with(p, "matched")).Exec(plain, "paid", p.id, 0))
			a.ok(a.handing(with(p, "no model")).Table("orders").Where("id = ?", p.id).Update("status", "paid"))
			a.NoError(gorm.G[Order](a.db, gormplugin.For(with(p, "generic"))).Exec(ctx, plain, "sent", p.id, 0))
			a.undone(func(tx *gorm.DB) *gorm.DB {
				return tx.Clauses(gormplugin.For(with(p, "retried"))).Exec(plain, "lost", p.id, 0)
			})
			a.ok(a.handing(p).Exec(plain, "lost", p.id, 0))
			a.ok(a.handing(with(p, "missed")).Exec(plain, "paid", p.id, 1))
			a.stored("changed", "matched", "no model", "generic", "retried")
			a.belongs("matched", "purchases", p.id)
			a.pending(p, "missed")
		},
		"an Exec that cannot store its events fails": func(a *app) {
			a.existing()
			a.ErrorIs(a.handing(with(&purchase{}, "a")).Exec("DELETE FROM orders").Error, outbox.ErrInvalidEvent)
			p := with(&keyedPurchase{id: 1}, "b")
			a.ErrorIs(a.handing(p).Exec("SELECT 1").Error, gormplugin.ErrAmbiguous)
			a.ErrorIs(a.handing(p).Raw("DELETE FROM orders RETURNING id").Scan(new(int)).Error, gormplugin.ErrAmbiguous)
			a.Equal(1, a.rows("1 = 1"))
			a.stored()
		},
		"hooks and associations do not take it": func(a *app) {
			row := &busyRow{Items: []*Item{{}}}
			a.ok(a.handing(with(&purchase{}, "a")).Create(row))
			a.stored("a")
			a.belongs("a", "orders", row.ID)
		},
		"a reused session": func(a *app) {
			p, row := with(&purchase{}, "a"), &purchaseRow{}
			session := a.handing(p).Session(&gorm.Session{})
			a.ok(session.Create(row))
			a.ok(session.Create(&Item{}))
			with(p, "b")
			a.ErrorIs(session.Create(&Item{}).Error, gormplugin.ErrAmbiguous)
			a.ErrorIs(session.Create(&purchaseRow{}).Error, gormplugin.ErrAmbiguous)
			a.ok(session.Save(row))
			a.stored("a", "b")
			a.belongs("b", "orders", row.ID)
		},
		"no entity": func(a *app) {
			for _, wrong := range []any{nil, (*purchase)(nil), []*purchase{{}}, &purchaseRow{}} {
				a.Error(a.handing(wrong).Create(&Order{}).Error)
			}
			a.Zero(a.rows("1 = 1"))
		},
	})
}

// inSQLTx runs work in a transaction that GORM knows nothing of.
func (a *app) inSQLTx(commit bool, work func(*sql.Tx)) {
	pool, err := a.db.DB()
	a.NoError(err)
	tx, err := pool.Begin()
	a.NoError(err)
	defer tx.Rollback() //nolint:errcheck // It fails after a commit.
	work(tx)
	if commit {
		a.NoError(tx.Commit())
	}
}

// added is an event whose name does not tell it from the next.
type added struct{ Item string }

func (added) EventName() string { return "added" }

func (a *app) payloads(want ...string) {
	a.t.Helper()
	var got []string
	for _, m := range a.messages() {
		got = append(got, string(m.Payload))
	}
	a.Equal(want, got)
}

func TestRecordedEventsInAGivenTransaction(t *testing.T) {
	everywhere(t, map[string]func(*app){
		"EmitRecorded": func(a *app) {
			p := with(&keyedPurchase{id: 4}, "a", "b")
			emit := func(tx *gorm.DB) error { return gormplugin.EmitRecorded(tx, p) }
			a.ErrorIs(emit(a.db), gormplugin.ErrNoTransaction)
			a.undone(func(tx *gorm.DB) *gorm.DB { return &gorm.DB{Error: emit(tx)} })
			a.pending(p, "a", "b")
			a.NoError(a.db.Transaction(func(tx *gorm.DB) error {
				a.NoError(emit(tx))
				return emit(tx)
			}))
			a.NoError(a.db.Transaction(emit))
			a.stored("a", "b")
			a.belongs("b", "purchases", 4)
		},
		"EmitRecorded after the command ran twice": func(a *app) {
			p := with(&keyedPurchase{id: 4}, "a")
			a.undone(func(tx *gorm.DB) *gorm.DB { return &gorm.DB{Error: gormplugin.EmitRecorded(tx, p)} })
			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error { return gormplugin.EmitRecorded(tx, with(p, "a")) }), gormplugin.ErrStaleEvents)
			a.stored()
		},
		"EmitRecorded without a key": func(a *app) {
			a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
				a.ok(tx.Create(&Order{}))
				a.ErrorIs(gormplugin.EmitRecorded(tx, with(&purchase{}, "a")), outbox.ErrInvalidEvent)
				return nil
			}), gormplugin.ErrCommitRefused)
		},
		"AppendRecorded": func(a *app) {
			store, err := gormplugin.Store(a.db)
			a.NoError(err)
			p := with(&keyedPurchase{id: 5}, "a")
			appendTwice := func(tx *sql.Tx) {
				a.NoError(store.AppendRecorded(a.t.Context(), tx, p))
				a.NoError(store.AppendRecorded(a.t.Context(), tx, p))
			}
			p.Record(added{"x"})
			a.inSQLTx(false, appendTwice)
			a.stored()
			p.Record(added{"x"}) // The retry runs the command again.
			p.Record(added{"y"})
			a.inSQLTx(true, appendTwice)
			p.ClearEvents()
			a.inSQLTx(true, appendTwice)
			a.payloads(`{"id":5}`, `{"Item":"x"}`, `{"Item":"y"}`)
			a.belongs("a", "purchases", 5)
			a.inSQLTx(false, func(tx *sql.Tx) {
				a.ErrorIs(store.AppendRecorded(a.t.Context(), tx, with(&purchase{}, "b")), outbox.ErrInvalidEvent)
			})
		},
	})
}
