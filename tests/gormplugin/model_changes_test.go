package gormplugin_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"pgregory.net/rapid"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// rowChanged describes one change, which leaves its Mark in the tables. All have one name, as a repeated command's would.
type rowChanged struct {
	Mark string
	Of   struct {
		ID uint `outbox:"id"`
	}
}

func (rowChanged) EventName() string { return "changed" }

// markedRow is the row of an order, and of a markedEntity. Its status lists the marks of its changes.
type markedRow struct {
	ID     uint
	Status string
}

func (markedRow) TableName() string { return "orders" }

// markedEntity is a domain entity, which GORM never sees.
type markedEntity struct {
	outbox.Recorder
	id    uint
	marks string
}

// OutboxAggregate gives the key where there is no row to take it from.
func (e *markedEntity) OutboxAggregate() outbox.Key {
	return outbox.Key{Type: "orders", ID: fmt.Sprint(e.id)}
}

// subject is an order as the application has it in memory: as a model, or else as a domain entity.
type subject struct {
	id     uint
	model  *Order
	mapped *markedEntity
	// suspect says that it may hold events of a write that was not seen to commit. Only then may a write refuse it.
	suspect bool
	// unrepeatable says that no write could repeat what the open transaction did to it:
	// it was loaded there, or association mode changed its items. A rollback then calls for a reload.
	unrepeatable bool
}

// application changes orders in many ways. It predicts nothing: the tables say which events there must be.
type application struct {
	db, tx           *gorm.DB
	commit, rollback func() error
	ownTx, hadOwnTx  bool // the open transaction is a *sql.Tx of the caller's; one has been
	subjects         []*subject
	marks            int
}

func (a *application) handle() *gorm.DB {
	if a.tx != nil {
		return a.tx
	}
	return a.db
}

func (a *application) pick(t *rapid.T) *subject {
	return a.subjects[rapid.IntRange(0, len(a.subjects)-1).Draw(t, "order")]
}

func (a *application) newMark() string {
	a.marks++
	return fmt.Sprint(a.marks)
}

func (a *application) load(t *rapid.T, s *subject) {
	var row markedRow
	require.NoError(t, a.handle().First(&row, s.id).Error)
	*s = subject{id: s.id, unrepeatable: a.tx != nil}
	if rapid.Bool().Draw(t, "mapped") {
		s.mapped = &markedEntity{id: s.id, marks: row.Status}
	} else {
		s.model = &Order{ID: s.id, Status: row.Status}
	}
}

func drawWrite(t *rapid.T, writes map[string]func() error) func() error {
	return writes[rapid.SampledFrom(slices.Sorted(maps.Keys(writes))).Draw(t, "write")]
}

func (a *application) change(t *rapid.T) {
	s, mark := a.pick(t), a.newMark()
	if s.model != nil {
		s.model.Status += " " + mark
		s.model.Record(rowChanged{Mark: mark})
	} else {
		s.mapped.marks += " " + mark
		s.mapped.Record(rowChanged{Mark: mark})
	}
	a.write(t, s)
}

// write writes all the marks that the order has in memory.
func (a *application) write(t *rapid.T, s *subject) {
	db, order, entity := a.handle(), s.model, s.mapped
	if order != nil {
		a.done(t, s, drawWrite(t, map[string]func() error{
			"Save":            func() error { return db.Save(order).Error },
			"Save a copy":     func() error { return db.Save(new(*order)).Error },
			"Save a slice":    func() error { return db.Save([]*Order{order}).Error },
			"Update":          func() error { return db.Model(order).Update("status", order.Status).Error },
			"Updates a value": func() error { return db.Updates(*order).Error },
		})())
		return
	}
	row := markedRow{ID: entity.id, Status: entity.marks}
	a.done(t, s, drawWrite(t, map[string]func() error{
		"Save":        func() error { return db.Clauses(gormplugin.For(entity)).Save(&row).Error },
		"Save a copy": func() error { return db.Clauses(gormplugin.For(new(*entity))).Save(&row).Error },
		"Update":      func() error { return db.Clauses(gormplugin.For(entity)).Model(&row).Update("status", row.Status).Error },
		"Exec": func() error {
			return db.Clauses(gormplugin.For(entity)).Exec("UPDATE orders SET status = ? WHERE id = ?", row.Status, row.ID).Error
		},
	})())
}

// done follows a write. After a refusal the application rolls back and reloads.
func (a *application) done(t *rapid.T, s *subject, err error) {
	if err == nil {
		s.suspect = s.suspect || a.ownTx
		return
	}
	require.ErrorIs(t, err, gormplugin.ErrStaleEvents)
	require.True(t, s.suspect, "refused without cause: %v", err)
	a.startOver(t, s)
}

func (a *application) startOver(t *rapid.T, s *subject) {
	if a.tx != nil {
		a.end(t, false)
	}
	a.load(t, s)
}

// relink adds or removes an item in association mode, with the event on the order or on the item.
func (a *application) relink(t *rapid.T) {
	s := a.pick(t)
	if s.model == nil || s.suspect {
		t.Skip("no freshly loaded model")
	}
	var items []*Item
	require.NoError(t, a.handle().Order("id").Find(&items, "order_id = ?", s.id).Error)
	order, association := s.model, a.handle().Model(s.model).Association("Items")
	record := func(item *Item, mark string) {
		if rapid.Bool().Draw(t, "on the item") {
			item.Record(rowChanged{Mark: mark})
		} else {
			order.Record(rowChanged{Mark: mark})
		}
	}
	order.Items, s.unrepeatable = slices.Clone(items), a.tx != nil
	var err error
	if len(items) == 0 || rapid.Bool().Draw(t, "append") {
		item := &Item{Name: a.newMark()}
		record(item, "+"+item.Name)
		err = association.Append(item)
	} else {
		record(items[0], "-"+items[0].Name)
		err = drawWrite(t, map[string]func() error{
			"Delete":  func() error { return association.Delete(items[0]) },
			"Replace": func() error { return association.Replace(items[1:]) },
		})()
		if err != nil { // GORM does not tell which items it removes.
			require.ErrorIs(t, err, gormplugin.ErrAmbiguous)
			a.startOver(t, s)
			return
		}
	}
	order.Items = nil
	a.done(t, s, err)
}

func (a *application) begin(t *rapid.T) {
	if a.tx != nil {
		t.Skip("in a transaction")
	}
	a.ownTx = rapid.Bool().Draw(t, "the caller's own")
	if !a.ownTx {
		tx := a.db.Begin()
		require.NoError(t, tx.Error)
		a.tx, a.commit, a.rollback = tx, func() error { return tx.Commit().Error }, func() error { return tx.Rollback().Error }
		return
	}
	pool, err := a.db.DB()
	require.NoError(t, err)
	own, err := pool.Begin()
	require.NoError(t, err)
	a.tx, a.commit, a.rollback, a.hadOwnTx = a.db.WithContext(t.Context()), own.Commit, own.Rollback, true
	a.tx.Statement.ConnPool = own
}

func (a *application) end(t *rapid.T, commit bool) {
	if a.tx == nil {
		t.Skip("no transaction")
	}
	end := a.rollback
	if commit {
		end = a.commit
	}
	require.NoError(t, end())
	a.tx, a.ownTx = nil, false
	for _, s := range a.subjects {
		mustReload := s.unrepeatable && !commit
		s.suspect, s.unrepeatable = s.suspect || !commit, false
		if mustReload {
			a.load(t, s)
		}
	}
}

// check compares the committed marks with the stored events. It runs outside transactions, as a reader would send their events early.
func (a *application) check(t *rapid.T, stored []outbox.Message) {
	var (
		rows  []markedRow
		items []struct {
			Name    string
			OrderID *uint
		}
	)
	require.NoError(t, a.db.Find(&rows).Error)
	require.NoError(t, a.db.Model(&Item{}).Find(&items).Error)
	var wantLinks, gotLinks []string
	want, got := map[outbox.Key][]string{}, map[outbox.Key][]string{}
	for _, row := range rows {
		if row.Status != "" {
			want[outbox.Key{Type: "orders", ID: fmt.Sprint(row.ID)}] = strings.Fields(row.Status)
		}
	}
	for _, item := range items {
		wantLinks = append(wantLinks, "+"+item.Name)
		if item.OrderID == nil {
			wantLinks = append(wantLinks, "-"+item.Name)
		}
	}
	seen := map[string]bool{}
	for _, m := range stored {
		if seen[m.ID] {
			require.True(t, a.hadOwnTx, "a duplicate of %s", m.Payload)
			continue
		}
		seen[m.ID] = true
		var event rowChanged
		require.NoError(t, json.Unmarshal(m.Payload, &event))
		require.Equal(t, m.Key.ID, fmt.Sprint(event.Of.ID))
		if strings.ContainsAny(event.Mark, "+-") {
			gotLinks = append(gotLinks, event.Mark)
		} else {
			got[m.Key] = append(got[m.Key], event.Mark)
		}
	}
	require.Equal(t, want, got, "each order's changes and events, in order")
	require.ElementsMatch(t, wantLinks, gotLinks, "the changes to items and their events")
}

func TestLongCommittedChangesAndStoredEventsMatch(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(outer *testing.T, d testenv.Database) {
		db := open(outer, d, "default")
		rapid.Check(outer, func(t *rapid.T) {
			a := &application{db: newApp(outer, d, db).db, subjects: []*subject{{id: 1}, {id: 2}}}
			for _, s := range a.subjects {
				require.NoError(t, db.Create(&markedRow{ID: s.id}).Error)
				a.load(t, s)
			}
			defer func() {
				if a.tx != nil {
					_ = a.rollback()
				}
			}()
			t.Repeat(map[string]func(*rapid.T){
				"change":        a.change,
				"change again":  a.change,
				"save or retry": func(t *rapid.T) { a.write(t, a.pick(t)) },
				"relink":        a.relink,
				"reload":        func(t *rapid.T) { a.load(t, a.pick(t)) },
				"begin":         a.begin,
				"commit":        func(t *rapid.T) { a.end(t, true) },
				"rollback":      func(t *rapid.T) { a.end(t, false) },
				"": func(t *rapid.T) {
					if a.tx == nil {
						a.check(t, outboxtest.Stored(outer, gormplugin.Stored(db)))
					}
				},
			})
		})
	})
}
