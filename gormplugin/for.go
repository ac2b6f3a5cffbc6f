package gormplugin

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/internal/callers"
	"github.com/gormbox/gormbox/internal/journal"
)

// For has a create, an update, a delete or an Exec store the events of an entity that it would not see,
// such as a domain entity that is mapped to a row struct. They are stored if a row is written or matched.
//
//	db.Clauses(gormplugin.For(order)).Save(&row)
//	gorm.G[OrderRow](db, gormplugin.For(order)).Where("id = ?", id).Update(ctx, "status", "paid")
//
// The events take the row's table and primary key, unless the entity is [outbox.Aggregated] or they were recorded
// with [outbox.Aggregate]. One of those is needed with Exec, without a model, and for a write of several rows.
//
// An entity of the model's own type also limits an update or a delete to its row.
// One For serves one row: a session that goes on to write another fails while the entity has events.
func For(entity any) clause.Expression { return handovers{{entity: entity}} }

const handoverClause = "gormbox:for"

// handovers is the clause that [For] returns. It adds no SQL. gorm/gen accepts only a [clause.Interface].
type handovers []*handover

func (handovers) Name() string               { return handoverClause }
func (handovers) Build(clause.Builder)       {}
func (handovers) MergeClause(*clause.Clause) {}

func (h handovers) ModifyStatement(stmt *gorm.Statement) {
	if _, err := storesOf(stmt.DB); err != nil {
		_ = stmt.AddError(err)
	}
	if h.haveEvents(statement{stmt.DB, executing}) && callers.AboveScopes().Has(callers.AssociationSet) {
		refuseAssociationSet(stmt)
	}
	earlier, _ := stmt.Clauses[handoverClause].Expression.(handovers)
	stmt.Clauses[handoverClause] = clause.Clause{Expression: slices.Concat(earlier, h)}
}

// haveEvents reports whether any of the entities has events that await a write.
func (h handovers) haveEvents(s statement) bool {
	return slices.ContainsFunc(h, func(one *handover) bool {
		entities, _ := one.entities(s) // The next write reports a wrong entity.
		return slices.ContainsFunc(entities, func(e *entity) bool { return e.recorder != nil && journal.AwaitsWrite(e.recorder) })
	})
}

// handover is one call of [For]. The statements of a session share it.
type handover struct {
	entity any
	// running says that a write is using it. A hook can copy that write's clauses, as WithContext does.
	running bool
	// served is the row of the first write, if there has been one.
	served *rowName
}

// rowName tells rows apart. The table of an Exec is empty, and the id may be noID.
type rowName struct{ table, id string }

// handoversOf returns the handovers that are meant for this statement, and not for one around it.
func handoversOf(stmt *gorm.Statement) handovers {
	all, _ := stmt.Clauses[handoverClause].Expression.(handovers)
	return slices.DeleteFunc(slices.Clone(all), func(h *handover) bool { return h.running })
}

// entities returns the handed struct, once for each of its recorders.
func (h *handover) entities(s statement) ([]*entity, error) {
	value := indirect(reflect.ValueOf(h.entity))
	if value.Kind() != reflect.Struct {
		return nil, fmt.Errorf("gormbox: For takes one entity that is not nil, but got a %T", h.entity)
	}
	e := entitiesOf(value, s.model())[0]
	if len(recorderPaths(value.Type())) == 0 && !s.isLimitedBy(e) {
		return nil, fmt.Errorf("gormbox: the %T has no events to store; embed outbox.Recorder in it", h.entity)
	}
	entities := append([]*entity{e}, e.siblings()...)
	for _, e := range entities {
		e.handover = h
	}
	return entities, nil
}

// admits refuses to store events with another row than the one that the handover has served.
func (h *handover) admits(s statement, e *entity, events []*entry) error {
	if h.served == nil || len(events) == 0 {
		return nil
	}
	row := s.rowOf(e)
	// A create that was undone may generate another key when it is retried.
	retriesCreate := s.op == creating && row.id == noID && events[0].State() != journal.Recorded
	sameID := row.id == h.served.id || h.served.id == noID || row.id == noID && s.op != creating
	if row.table == h.served.table && (sameID || retriesCreate) {
		return nil
	}
	return fmt.Errorf("%w: this session's For has served another row, and the %s has events; pass For to each write that it is meant for",
		ErrAmbiguous, e.name())
}

// release ends a write's use of the handover. The first write to run its SQL binds it to its row.
func (h *handover) release(row rowName, executed bool) {
	h.running = false
	if executed && (h.served == nil || h.served.table == row.table && h.served.id == noID) {
		h.served = &row
	}
}
