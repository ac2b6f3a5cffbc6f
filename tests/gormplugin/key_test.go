package gormplugin_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

type ByUUID struct {
	outbox.Recorder
	ID   uuid.UUID `gorm:"type:char(36)"`
	Name string
}

type ByDefault struct {
	outbox.Recorder
	ID   string `gorm:"type:char(36);default:(-)"`
	Name string
}

type ByPair struct {
	outbox.Recorder
	A string `gorm:"primaryKey;size:20"`
	B string `gorm:"primaryKey;size:20"`
}

type Line struct {
	outbox.Recorder
	ID    uint
	Order string
}

func (l *Line) OutboxAggregate() outbox.Key { return outbox.Key{Type: "orders", ID: l.Order} }

type named struct {
	ID string `json:"id,omitempty" outbox:"id"`
}

func (named) EventName() string { return "named" }

func TestKeys(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := newApp(t, d, open(t, d, "default"))
		a.NoError(a.db.AutoMigrate(&ByUUID{}, &ByPair{}, &Line{}))
		id := uuid.New()
		entities := []interface {
			Record(outbox.Event, ...outbox.Option)
		}{&ByUUID{ID: id}, &ByPair{A: "a,b", B: "c"}, &ByPair{A: "a", B: "b,c"}, &Line{Order: "7"}}
		for _, entity := range entities {
			entity.Record(named{})
			a.ok(a.db.Save(entity))
		}
		var keys []outbox.Key
		for _, m := range a.messages() {
			keys = append(keys, m.Key)
		}
		a.Equal([]outbox.Key{
			{Type: "by_uuids", ID: id.String()}, {Type: "by_pairs", ID: `a\,b,c`}, {Type: "by_pairs", ID: `a,b\,c`}, {Type: "orders", ID: "7"},
		}, keys)
		a.JSONEq(`{"id":"`+id.String()+`"}`, string(a.messages()[0].Payload))
	})
}

func TestKeyFromTheDatabase(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := newApp(t, d, open(t, d, "default"))
		generator := map[testenv.Kind]string{testenv.Postgres: "gen_random_uuid()", testenv.SQLite: "hex(randomblob(18))"}[d.Kind]
		if a.onMySQL() {
			generator = "uuid()"
		}
		a.ok(a.db.Exec("CREATE TABLE by_defaults (id CHAR(36) DEFAULT (" + generator + ") PRIMARY KEY, name TEXT)"))
		entity := &ByDefault{}
		entity.Record(named{})
		err := a.db.Create(entity).Error
		if d.Kind == testenv.MySQL { // It has no RETURNING.
			require.ErrorContains(t, err, "has no primary key; set it")
			a.stored()
			return
		}
		a.NoError(err)
		a.Len(entity.ID, 36)
		a.Equal(entity.ID, a.messages()[0].Key.ID)
	})
}
