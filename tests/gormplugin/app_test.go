package gormplugin_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

type Order struct {
	outbox.Recorder
	ID        uint
	Code      *string `gorm:"size:20;uniqueIndex"`
	Status    string
	Version   int
	Items     []*Item
	DeletedAt gorm.DeletedAt
}

type Item struct {
	outbox.Recorder
	ID      uint
	OrderID uint
	Order   *Order
	Name    string
}

// Account records in its hooks.
type Account struct {
	outbox.Recorder
	ID        uint
	Name      string
	UpdatedAt time.Time
}

var errBoom = errors.New("boom")

func (a *Account) BeforeSave(*gorm.DB) error {
	a.Record(note{Name: "before"})
	return nil
}

func (a *Account) AfterSave(tx *gorm.DB) error {
	a.Record(note{Name: "after"})
	switch a.Name {
	case "fail":
		return errBoom
	case "panic":
		panic(errBoom)
	case "reload":
		return tx.First(a).Error
	}
	return nil
}

// note is an event that is named after its content.
type note struct {
	Name string `json:"-"`
	ID   uint   `json:"id" outbox:"id"`
}

func (n note) EventName() string { return n.Name }

func with[E interface {
	Record(outbox.Event, ...outbox.Option)
}](entity E, names ...string) E {
	for _, name := range names {
		entity.Record(note{Name: name})
	}
	return entity
}

// app is an application's handle on an empty database.
type app struct {
	*require.Assertions
	t    *testing.T
	db   *gorm.DB
	kind testenv.Kind
}

var models = []any{&Order{}, &Item{}, &Account{}}

func open(t *testing.T, d testenv.Database, mode string) *gorm.DB {
	config := gorm.Config{
		PrepareStmt: mode == "PrepareStmt", SkipDefaultTransaction: mode == "SkipDefaultTransaction",
		DisableForeignKeyConstraintWhenMigrating: true,
	}
	require.NoError(t, d.Gorm(t, config).AutoMigrate(models...))
	db := d.Gorm(t, config)
	resolver := dbresolver.Register(dbresolver.Config{Sources: []gorm.Dialector{d.Dialector()}, Replicas: []gorm.Dialector{d.Dialector()}})
	plugins := []gorm.Plugin{gormplugin.New(gormplugin.Config{})}
	switch mode {
	case "dbresolver before":
		plugins = []gorm.Plugin{resolver, plugins[0]}
	case "dbresolver after":
		plugins = append(plugins, resolver)
	case wrapped:
		defer wrapEverything(t, db)
	}
	for _, plugin := range plugins {
		require.NoError(t, db.Use(plugin))
	}
	if len(plugins) > 1 {
		t.Cleanup(func() { resolver.SetMaxIdleConns(0) })
	}
	store, err := gormplugin.Store(db)
	require.NoError(t, err)
	require.NoError(t, store.Migrate(t.Context()))
	return db
}

func newApp(t *testing.T, d testenv.Database, db *gorm.DB) *app {
	for _, table := range []string{"outbox_events", "orders", "items", "accounts"} {
		require.NoError(t, db.Exec("DELETE FROM "+table).Error)
	}
	return &app{require.New(t), t, db, d.Kind}
}

// everywhere runs cases on every database, under every setting that changes how GORM writes.
func everywhere(t *testing.T, cases map[string]func(*app)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		modes := []string{"default", "PrepareStmt", "SkipDefaultTransaction", "dbresolver before", "dbresolver after"}
		if d.Kind == testenv.SQLite {
			modes = append(modes, wrapped)
		}
		for _, mode := range modes {
			t.Run(mode, func(t *testing.T) {
				db := open(t, d, mode)
				for name, run := range cases {
					t.Run(name, func(t *testing.T) { run(newApp(t, d, db)) })
				}
			})
		}
	})
}

func (a *app) ok(result *gorm.DB) {
	a.t.Helper()
	a.NoError(result.Error)
}

func (a *app) onMySQL() bool { return a.kind == testenv.MySQL || a.kind == testenv.MariaDB }

// existing returns an order that is in the table.
func (a *app) existing() *Order {
	order := &Order{Status: "new"}
	a.ok(a.db.Create(order))
	return order
}

func (a *app) messages() []outbox.Message { return outboxtest.Stored(a.t, gormplugin.Stored(a.db)) }

// stored checks the names of all events in the outbox, in order.
func (a *app) stored(names ...string) {
	a.t.Helper()
	a.Equal(names, outboxtest.Names(a.messages()), "stored events")
}

func (a *app) pending(entity outboxtest.Entity, names ...string) {
	a.t.Helper()
	a.Equal(names, outboxtest.Names(outboxtest.Pending(a.t, entity)), "pending events")
}

// belongs checks that the stored event of that name has the row's key, also in its payload.
func (a *app) belongs(name, table string, id uint) {
	a.t.Helper()
	for _, m := range a.messages() {
		if m.EventType == name {
			a.Equal(outbox.Key{Type: table, ID: fmt.Sprint(id)}, m.Key)
			a.Equal(fmt.Sprintf(`{"id":%d}`, id), string(m.Payload))
			return
		}
	}
	a.Fail("not stored", name)
}

func (a *app) rows(query string, args ...any) int {
	var n int64
	a.ok(a.db.Model(&Order{}).Where(query, args...).Count(&n))
	return int(n)
}

// undone runs a write in a transaction that is rolled back.
func (a *app) undone(write func(tx *gorm.DB) *gorm.DB) {
	a.t.Helper()
	a.ErrorIs(a.db.Transaction(func(tx *gorm.DB) error {
		a.ok(write(tx))
		return errBoom
	}), errBoom)
}
