package bench

import (
	"database/sql"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

type order struct {
	outbox.Recorder
	ID      uint
	Version int
}

type orderChanged struct {
	Note    string `json:"n"`
	OrderID uint   `json:"order_id" outbox:"id"`
}

func (orderChanged) EventName() string { return "order.changed" }

var changed = orderChanged{Note: strings.Repeat("0", 230)}

// eventRow is an outbox as an application would write one with GORM.
type eventRow struct {
	Seq                                       uint `gorm:"primaryKey"`
	ID, AggregateType, AggregateID, EventType string
	OccurredAt                                time.Time
	Payload                                   []byte
}

// shop has two handles on one database: with the plugin and without.
type shop struct {
	with, without *gorm.DB
	version       atomic.Int64
}

const shopOrders = 1000

func newShop(t *testing.T, d testenv.Database) *shop {
	d.Outbox(t)
	s := &shop{with: d.Gorm(t, gorm.Config{}), without: d.Gorm(t, gorm.Config{})}
	require.NoError(t, errors.Join(s.with.Use(gormplugin.New(gormplugin.Config{})), s.without.AutoMigrate(&order{}, &eventRow{})))
	require.NoError(t, s.without.Create(new(make([]order, shopOrders))).Error)
	return s
}

func (s *shop) next() *order {
	return &order{ID: 1 + rand.N[uint](shopOrders), Version: int(s.version.Add(1))}
}

func (s *shop) save(events int) func() error {
	return func() error {
		o := s.next()
		for range events {
			o.Record(changed)
		}
		return s.with.Save(o).Error
	}
}

func encode(o *order, event orderChanged) outbox.Message {
	event.OrderID = o.ID
	m := testenv.Event(strconv.Itoa(int(o.ID)), "")
	m.Payload, _ = json.Marshal(event) // It has only a string and a number.
	m.ID, m.OccurredAt, m.ContentType = uuid.Must(uuid.NewV7()).String(), time.Now(), outbox.ContentTypeJSON
	return m
}

// saveAnd saves an order without the plugin, and stores its event in the same transaction.
func (s *shop) saveAnd(event orderChanged, store func(tx *sql.Tx, m outbox.Message) error) error {
	return s.without.Transaction(func(tx *gorm.DB) error {
		o := s.next()
		if err := tx.Save(o).Error; err != nil {
			return err
		}
		return store(tx.Statement.ConnPool.(*sql.Tx), encode(o, event))
	})
}

func createRows(tx *gorm.DB, err error, orders ...*order) error {
	for i := 0; i < len(orders) && err == nil; i++ {
		m := encode(orders[i], changed)
		err = tx.Create(&eventRow{ID: m.ID, AggregateType: m.Key.Type, AggregateID: m.Key.ID, EventType: m.EventType, OccurredAt: m.OccurredAt, Payload: m.Payload}).Error
	}
	return err
}

// writes counts transactions for a short while. Many short turns keep drift out of the ratios.
func writes(name string, writers int, write func() error) contender {
	return writesFor(name, writers, 60*time.Millisecond, write)
}

func writesFor(name string, writers int, turn time.Duration, write func() error) contender {
	return contender{name, func(t *testing.T) []float64 {
		var (
			group errgroup.Group
			done  atomic.Int64
		)
		start := time.Now()
		for range writers {
			group.Go(func() (err error) {
				for again := true; again; again = err == nil && time.Since(start) < scaled(turn) {
					err = write()
					done.Add(1)
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		return []float64{float64(done.Load()) / time.Since(start).Seconds()}
	}}
}

func TestWrite(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		d := testenv.NewDatabase(t, kind)
		s, peer, turns, unit := newShop(t, d), newWatermill(t, d, true), 17**rounds, []string{"writes/s"}
		pool, err := s.without.DB()
		require.NoError(t, err)
		values := map[bool]string{true: "($1, $2, $3, $4, $5, $6)", false: "(?, ?, ?, ?, ?, ?)"}[kind == testenv.Postgres]
		insert, err := pool.Prepare("INSERT INTO outbox_events (id, aggregate_type, aggregate_id, event_type, occurred_at, payload) VALUES " + values)
		require.NoError(t, err)
		raw := func(tx *sql.Tx, m outbox.Message) error {
			_, err := tx.Stmt(insert).Exec(m.ID, m.Key.Type, m.Key.ID, m.EventType, m.OccurredAt, m.Payload)
			return err
		}
		for _, writers := range []int{1, 16} {
			t.Run("one event, writers: "+strconv.Itoa(writers), func(t *testing.T) {
				compare(t, turns, unit, writes("gormbox", writers, s.save(1)),
					writes("one prepared INSERT", writers, func() error { return s.saveAnd(changed, raw) }),
					writes("watermill-sql", writers, func() error {
						return s.saveAnd(changed, func(tx *sql.Tx, m outbox.Message) error { return peer.put(wsql.TxFromStdSQL(tx), m) })
					}))
			})
		}
		t.Run("ten events", func(t *testing.T) {
			compare(t, turns, unit, writes("gormbox", 1, s.save(10)), writes("a Create for each event", 1, func() error {
				o := s.next()
				return s.without.Transaction(func(tx *gorm.DB) error { return createRows(tx, tx.Save(o).Error, o, o, o, o, o, o, o, o, o, o) })
			}))
		})
		t.Run("100 entities", func(t *testing.T) {
			hundred := func(record bool) (orders []*order) {
				for i := range 100 {
					if orders = append(orders, &order{}); record {
						orders[i].Record(changed)
					}
				}
				return orders
			}
			compare(t, turns, unit, writes("gormbox", 1, func() error { return s.with.Create(hundred(true)).Error }),
				writes("a Create for each event", 1, func() error {
					orders := hundred(false)
					return s.without.Transaction(func(tx *gorm.DB) error { return createRows(tx, tx.Create(orders).Error, orders...) })
				}))
		})
		t.Run("no events", func(t *testing.T) {
			compare(t, 2*turns, unit, writes("gormbox", 1, s.save(0)),
				writes("without the plugin", 1, func() error { return s.without.Save(s.next()).Error }))
		})
	})
}

func TestFiveSavesFarAway(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		d := testenv.NewDatabase(t, kind)
		peer := newWatermill(t, d, true)
		d.URL = testenv.NewDelayingProxy(t, d.URL, time.Millisecond).URL
		s := newShop(t, d)
		five := func(name string, db *gorm.DB, save func(*gorm.DB, *order) error) contender {
			return writes(name, 1, func() error {
				return db.Transaction(func(tx *gorm.DB) (err error) {
					for i := 0; i < 5 && err == nil; i++ {
						err = save(tx, s.next())
					}
					return err
				})
			})
		}
		compare(t, 17**rounds, []string{"transactions/s"},
			five("gormbox", s.with, func(tx *gorm.DB, o *order) error {
				o.Record(changed)
				return tx.Save(o).Error
			}),
			five("without events", s.with, func(tx *gorm.DB, o *order) error { return tx.Save(o).Error }),
			five("watermill-sql", s.without, func(tx *gorm.DB, o *order) error {
				return errors.Join(tx.Save(o).Error, peer.put(wsql.TxFromStdSQL(tx.Statement.ConnPool.(*sql.Tx)), encode(o, changed)))
			}))
	})
}
