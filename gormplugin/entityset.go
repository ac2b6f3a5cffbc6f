package gormplugin

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/outbox"
)

// entitySet holds the entities of one statement.
type entitySet struct {
	// rows has one entity for each row that the statement is about, with or without a recorder.
	rows []*entity
	// all has the entities whose events the statement can store. Each has a recorder.
	all []*entity
	// executed says that the statement's SQL has run.
	executed bool

	recorders map[*outbox.Recorder]bool // an index of all, built by holds
}

// findEntities looks in the statement's model, its values, a For clause and a delete's associations.
// With a For clause it also limits the statement to that entity's row.
func findEntities(s statement) (entitySet, error) {
	stmt, ctx := s.db.Statement, s.ctx()
	rows := entitiesOf(stmt.ReflectValue, stmt.Schema)
	// others are further structs for the same rows, such as b in Model(a).Updates(b).
	var others []*entity
	switch {
	case s.op == updating:
		others = entitiesOf(reflect.ValueOf(stmt.Dest), stmt.Schema)
	case s.op == deleting, len(rows) == 0:
		others = entitiesOf(reflect.ValueOf(stmt.Model), stmt.Schema)
	}
	if handed, ok := stmt.Clauses[handedOverClause].Expression.(handedOver); ok {
		others = append(others, rows...)
		rows = entitiesOf(reflect.ValueOf(handed.entity), stmt.Schema)
		if s.op == creating || len(rows) != 1 || rows[0].primaryKey(ctx) == nil {
			return entitySet{}, fmt.Errorf("gormbox: For takes one %s with its primary key set, for an update or a delete", stmt.Schema.Name)
		}
		stmt.AddClause(clause.Where{Exprs: []clause.Expression{keyIn(ctx, rows)}})
	}
	if len(rows) == 1 && len(others) > 0 && rows[0].primaryKey(ctx) == nil && others[0].primaryKey(ctx) != nil {
		rows, others = others, rows // The struct that has the key names the row.
	}
	if s.op == creating && len(rows) == 0 { // The values are in a map.
		rows, others = others, nil
	}

	all := slices.Clone(rows)
	for _, other := range others {
		if len(rows) == 1 {
			other.row = rows[0]
		}
		if len(rows) == 0 || other.recorder != rows[0].recorder {
			all = append(all, other)
		}
	}
	if s.deletesAssociations() {
		all = append(all, loadedChildren(ctx, rows, map[reflect.Value]bool{})...)
	}
	return entitySet{rows: rows, all: slices.DeleteFunc(all, func(e *entity) bool { return e.recorder == nil })}, nil
}

// deferTo leaves an entity's events to an enclosing statement that is writing the same entity.
func (set *entitySet) deferTo(enclosing []*entitySet, s statement) {
	if len(enclosing) == 0 {
		return
	}
	for _, e := range set.all {
		e.revisited = slices.ContainsFunc(enclosing, func(outer *entitySet) bool { return outer.holds(e.recorder) })
	}
	// Saving an association runs the entity's hooks a second time. It stays in the set, so that what they record is dropped.
	if !s.savesAssociation() {
		set.all = slices.DeleteFunc(set.all, func(e *entity) bool { return e.revisited })
	}
}

// holds reports whether one of the entities has that recorder.
func (set *entitySet) holds(recorder *outbox.Recorder) bool {
	if set.recorders == nil {
		set.recorders = map[*outbox.Recorder]bool{}
		for _, e := range set.all {
			set.recorders[e.recorder] = true
		}
	}
	return set.recorders[recorder]
}

// recordersMoved must follow any change of an entity's recorder.
func (set *entitySet) recordersMoved() { set.recorders = nil }

// markWritten counts all entities as written, except those that the statement passed over.
func (set *entitySet) markWritten() {
	for _, e := range set.all {
		if e.outcome == missed {
			e.outcome = written
		}
	}
}

func (set *entitySet) anyWritten() bool {
	return slices.ContainsFunc(set.all, func(e *entity) bool { return e.outcome == written })
}

func (set *entitySet) passOverAll() {
	for _, e := range set.all {
		e.outcome = passedOver
	}
}
