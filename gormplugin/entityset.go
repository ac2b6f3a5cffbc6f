package gormplugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm/clause"
)

// entitySet holds the entities of one statement.
type entitySet struct {
	// rows has one entity for each row that the statement is about, with or without a recorder.
	rows []*entity
	// all has the entities whose events the statement can store. Each has a recorder.
	all []*entity
	// handed has the entities from For, with or without a recorder.
	handed []*entity
	// keyInValues says that the row is named by a struct whose key GORM does not add to the conditions.
	keyInValues bool
	// executed says that the statement's SQL has run.
	executed bool

	recorders map[*eventLog]bool // an index of all, built by holds
}

// findEntities looks in the statement's model, its values, its For clauses and a delete's associations.
// It limits the statement to the row of an entity from For that has the model's type.
func findEntities(s statement) (set entitySet, err error) {
	ctx := s.ctx()
	for _, h := range handoversOf(s.db.Statement) {
		entities, err := h.entities(s)
		if err != nil {
			return entitySet{}, err
		}
		set.handed = append(set.handed, entities...)
	}
	// others are further structs for the same rows, such as b in Model(a).Updates(b).
	rows, others := s.structs()
	limited := false
	for _, e := range set.handed {
		if !s.isLimitedBy(e) {
			continue
		}
		if e.ownKey(ctx) == nil {
			return entitySet{}, fmt.Errorf("gormbox: For needs the primary key of the %s, for an update or a delete", e.name())
		}
		s.db.Statement.AddClause(clause.Where{Exprs: []clause.Expression{keyIn(ctx, []*entity{e})}})
		if !limited {
			rows, others, limited = []*entity{e}, append(others, rows...), true
		}
	}
	if len(rows) == 1 && len(others) > 0 && rows[0].ownKey(ctx) == nil && others[0].ownKey(ctx) != nil {
		rows, others = others, rows // The struct that has the key names the row.
		set.keyInValues = s.op == updating || !s.db.Statement.ReflectValue.CanAddr()
	}
	others = append(others, s.assigned()...)
	set.rows = rows

	// The entities from For go first, as a row may hold a copy of them.
	for _, e := range set.handed {
		set.add(e)
	}
	for _, e := range rows {
		if e.handover == nil {
			set.all = append(append(set.all, e), e.siblings()...)
		}
	}
	for _, other := range others {
		for _, e := range append(other.siblings(), other) {
			set.add(e)
		}
	}
	if s.deletesAssociations() {
		set.all = append(set.all, loadedChildren(ctx, rows, map[reflect.Value]bool{})...)
	}
	set.all = slices.DeleteFunc(set.all, func(e *entity) bool { return e.recorder == nil })
	return set, nil
}

// add takes an entity that goes by the statement's row, unless it is that row's own struct again.
func (set *entitySet) add(e *entity) {
	if len(set.rows) > 0 && e.handover == nil && e.value == set.rows[0].value {
		return
	}
	if len(set.rows) == 1 && e != set.rows[0] {
		e.row = set.rows[0]
	}
	set.all = append(set.all, e)
}

// passOverStrangers leaves out the structs that only lent their values to a row with another key.
func (set *entitySet) passOverStrangers(ctx context.Context) {
	for _, e := range set.all {
		if e.row != nil && e.handover == nil && e.ownKey(ctx) != nil && joinKey(e.ownKey(ctx)) != e.id(ctx) {
			e.outcome = passedOver
		}
	}
}

// isHanded reports that For has handed over the entity, or one that it is a copy of.
func (set *entitySet) isHanded(e *entity) bool {
	return slices.ContainsFunc(set.handed, func(handed *entity) bool {
		return handed.recorder != nil && *handed.recorder == *e.recorder
	})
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
func (set *entitySet) holds(recorder *eventLog) bool {
	if set.recorders == nil {
		set.recorders = map[*eventLog]bool{}
		for _, e := range set.all {
			set.recorders[e.recorder] = true
		}
	}
	return set.recorders[recorder]
}

// move takes the entities, with their events, from the structs that are the map's keys to those that are its values.
func (set *entitySet) move(to map[reflect.Value]reflect.Value) {
	for _, e := range slices.Concat(set.rows, set.all) {
		target, moves := to[e.value]
		if !moves {
			continue
		}
		old := e.recorder
		e.moveTo(target)
		switch {
		case e.recorder == nil: // The new struct has a nil pointer in its place.
			e.recorder = old
		case old != nil:
			*e.recorder = *old
		}
	}
	set.recorders = nil
}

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
