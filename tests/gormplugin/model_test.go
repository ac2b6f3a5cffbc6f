package gormplugin_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"pgregory.net/rapid"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestMain(m *testing.M) {
	// The command line can set others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// modelled is an entity, and what the model says of its events.
type modelled struct {
	item    *Item
	pending []string
	// tried counts the pending events that a write has carried, and deleting says whether that was a delete.
	tried    int
	deleting bool
}

// write is one successful write in the model's log.
type write struct {
	entity   *modelled
	events   []string
	deleting bool
	cleared  bool // the entity has let go of the events
}

type machine struct {
	db, tx   *gorm.DB
	entities []*modelled
	log      []write
	marks    []int // the log's length at the transaction's start, and at each savepoint
	recorded int
}

func (m *machine) handle() *gorm.DB {
	if m.tx != nil {
		return m.tx
	}
	return m.db
}

func (m *machine) pick(t *rapid.T) *modelled {
	return m.entities[rapid.IntRange(0, len(m.entities)-1).Draw(t, "entity")]
}

func (m *machine) exists(e *modelled) bool {
	for _, w := range slices.Backward(m.log) {
		if w.entity == e {
			return !w.deleting
		}
	}
	return false
}

func (m *machine) record(t *rapid.T) {
	e := m.pick(t)
	m.recorded++
	e.pending = append(e.pending, fmt.Sprint(m.recorded))
	with(e.item, fmt.Sprint(m.recorded))
}

func (m *machine) write(t *rapid.T, deleting bool) {
	e, run := m.pick(t), m.handle().Save
	if deleting {
		run = func(item any) *gorm.DB { return m.handle().Delete(item) }
	}
	if e.tried > 0 && (e.tried < len(e.pending) || e.deleting != deleting) {
		require.ErrorIs(t, run(e.item).Error, gormplugin.ErrStaleEvents)
		m.clear(e)
		return
	}
	require.NoError(t, run(e.item).Error)
	if deleting && !m.exists(e) {
		e.tried, e.deleting = len(e.pending), true
		return
	}
	m.log = append(m.log, write{entity: e, events: e.pending, deleting: deleting})
	e.pending, e.tried = nil, 0
}

func (m *machine) begin(t *rapid.T) {
	if m.tx == nil {
		m.tx = m.db.Begin()
	} else {
		require.NoError(t, m.tx.SavePoint(fmt.Sprint("point", len(m.marks))).Error)
	}
	m.marks = append(m.marks, len(m.log))
}

func (m *machine) end(t *rapid.T, commit bool) {
	if m.tx == nil {
		t.Skip("no transaction")
	}
	if commit {
		require.NoError(t, m.tx.Commit().Error)
		m.tx, m.marks = nil, nil
		return
	}
	level := rapid.IntRange(0, len(m.marks)-1).Draw(t, "level")
	undone := m.log[m.marks[level]:]
	m.log, m.marks = m.log[:m.marks[level]], m.marks[:level]
	if level == 0 {
		require.NoError(t, m.tx.Rollback().Error)
		m.tx = nil
	} else {
		require.NoError(t, m.tx.RollbackTo(fmt.Sprint("point", level)).Error)
	}
	for _, e := range m.entities {
		m.restore(e, undone)
	}
}

func (m *machine) clear(e *modelled) {
	e.item.ClearEvents()
	e.pending, e.tried = nil, 0
	for i := range m.log {
		m.log[i].cleared = m.log[i].cleared || m.log[i].entity == e
	}
}

// restore makes an entity's undone events pending. Where they stem from unlike writes, the application starts afresh.
func (m *machine) restore(e *modelled, undone []write) {
	for _, w := range slices.Backward(undone) {
		if w.entity != e || len(w.events) == 0 || w.cleared {
			continue
		}
		if e.tried > 0 && e.deleting != w.deleting {
			m.clear(e)
			return
		}
		e.pending, e.tried, e.deleting = slices.Concat(w.events, e.pending), e.tried+len(w.events), w.deleting
	}
}

func TestAgainstAModel(t *testing.T) {
	testenv.EachDatabase(t, func(outer *testing.T, d testenv.Database) {
		db := open(outer, d, "default")
		rapid.Check(outer, func(t *rapid.T) {
			m := &machine{db: newApp(outer, d, db).db}
			for id := range uint(3) {
				m.entities = append(m.entities, &modelled{item: &Item{ID: id + 1}})
			}
			defer func() {
				if m.tx != nil {
					m.tx.Rollback()
				}
			}()
			t.Repeat(map[string]func(*rapid.T){
				"record":             m.record,
				"record again":       m.record,
				"save or retry":      func(t *rapid.T) { m.write(t, false) },
				"delete":             func(t *rapid.T) { m.write(t, true) },
				"begin or savepoint": m.begin,
				"commit":             func(t *rapid.T) { m.end(t, true) },
				"rollback":           func(t *rapid.T) { m.end(t, false) },
				"": func(t *rapid.T) {
					var want []string
					for _, w := range m.log {
						want = append(want, w.events...)
					}
					require.Equal(t, want, outboxtest.Names(outboxtest.Stored(outer, gormplugin.Stored(m.handle()))))
					for _, e := range m.entities {
						require.Equal(t, e.pending, outboxtest.Names(outboxtest.Pending(outer, e.item)))
					}
				},
			})
		})
	})
}
