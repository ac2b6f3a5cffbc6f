package gormplugin_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"gorm.io/gorm"
	"gorm.io/gorm/utils/tests"
	"gorm.io/plugin/dbresolver"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/outbox/protobuf"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestSetUpErrors(t *testing.T) {
	db, err := gorm.Open(tests.DummyDialector{})
	require.NoError(t, err)
	require.ErrorContains(t, db.Use(gormplugin.New(gormplugin.Config{})), "use Postgres, MySQL 8, MariaDB or SQLite")
	_, err = gormplugin.Store(db)
	require.ErrorIs(t, err, gormplugin.ErrNotRegistered)
	_, err = gormplugin.Stored(db)(t.Context())
	require.ErrorIs(t, err, gormplugin.ErrNotRegistered)
}

func TestMissingTableFailsTheWrite(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := &app{require.New(t), t, d.Gorm(t, gorm.Config{}), d.Kind}
		a.NoError(a.db.AutoMigrate(models...))
		a.NoError(a.db.Use(gormplugin.New(gormplugin.Config{})))
		a.ErrorContains(a.db.Create(with(&Order{}, "a")).Error, "gormbox migrate")
		a.ErrorContains(a.db.Transaction(func(tx *gorm.DB) error {
			tx.Create(with(&Order{}, "a"))
			return nil
		}), "gormbox migrate")
		a.Zero(a.rows("1 = 1"))
	})
}

type tenantKey struct{}

func TestEventOptionsAndConfig(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		other := newApp(t, d, open(t, d, "default"))
		a := &app{require.New(t), t, d.Gorm(t, gorm.Config{}), d.Kind}
		a.NoError(a.db.Use(gormplugin.New(gormplugin.Config{
			Prefix: "tenant_", Topic: outbox.TopicByEventName, Limits: outbox.Limits{Payload: 100},
			Metadata: func(ctx context.Context) map[string]string {
				tenant, _ := ctx.Value(tenantKey{}).(string)
				return map[string]string{"tenant": tenant, "own": "lost"}
			},
		})))
		store, err := gormplugin.Store(a.db)
		a.NoError(err)
		a.NoError(store.Migrate(t.Context()))

		order := &Order{}
		order.Record(note{Name: "json"}, outbox.Metadata("own", "kept"), outbox.Unordered())
		order.Record(outbox.Raw{Name: "raw", Payload: []byte{0, 255}}, outbox.Topic("bytes"), outbox.Delay(time.Hour))
		order.Record(protobuf.Event(wrapperspb.Int64(7)))
		a.ok(a.db.WithContext(context.WithValue(t.Context(), tenantKey{}, "acme")).Create(order))
		other.stored()

		got := outboxtest.Deliver(t, store, nil)
		a.Equal([]string{"json", "bytes", "google.protobuf.Int64Value"}, []string{got[0].Topic, got[1].Topic, got[2].Topic})
		a.Equal([]bool{true, true, false}, []bool{got[0].Unordered, got[1].Unordered, got[2].Unordered})
		a.Equal(map[string]string{"tenant": "acme", "own": "kept"}, got[0].Metadata)
		a.Equal([]byte{0, 255}, got[1].Payload)
		var number wrapperspb.Int64Value
		a.NoError(proto.Unmarshal(got[2].Payload, &number))
		a.EqualValues(7, number.GetValue())
		a.stored()

		order.Record(outbox.Raw{Name: "large", Payload: make([]byte, 101)})
		a.ErrorContains(a.db.Save(order).Error, "over the limit of 100")
	})
}

func TestResolverStoresInTheEntitysDatabase(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, main testenv.Database) {
		second, replica := testenv.NewDatabase(t, main.Kind), testenv.NewDatabase(t, main.Kind)
		db, elsewhere := open(t, main, "default"), newApp(t, second, open(t, second, "default"))
		resolver := dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{replica.Dialector()}}).
			Register(dbresolver.Config{Sources: []gorm.Dialector{second.Dialector()}}, &Item{})
		require.NoError(t, db.Use(resolver))
		t.Cleanup(func() { resolver.SetMaxIdleConns(0) })
		require.NoError(t, db.Create(with(&Order{}, "order")).Error)
		require.NoError(t, db.Create(with(&Item{}, "item")).Error)
		elsewhere.stored("item")
		for name, handle := range map[string]*gorm.DB{"order": db, "item": db.Model(&Item{})} {
			store, err := gormplugin.Store(handle)
			require.NoError(t, err)
			require.Equal(t, []string{name}, outboxtest.Names(outboxtest.Deliver(t, store, nil)))
		}
	})
}

func TestEventsFollowTheEntitysVersions(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := newApp(t, d, open(t, d, "default"))
		id := a.existing().ID
		var writers errgroup.Group
		for range 8 {
			writers.Go(func() error {
				for done := 0; done < 10; {
					var order Order
					if err := a.db.First(&order, id).Error; err != nil {
						return err
					}
					with(&order, strconv.Itoa(order.Version))
					result := a.db.Model(&order).Where("version = ?", order.Version).Update("version", order.Version+1)
					if done += int(result.RowsAffected); result.Error != nil {
						return result.Error
					}
				}
				return nil
			})
		}
		a.NoError(writers.Wait())
		var want []string
		for version := range 80 {
			want = append(want, strconv.Itoa(version))
		}
		a.stored(want...)
	})
}
