package gormplugin

import "reflect"

// returningGuard keeps the recorders of a slice whose elements GORM replaces with the rows of a RETURNING clause.
// The zero value does nothing.
type returningGuard struct {
	statement
	entities *entitySet
}

// guardAgainstReturning moves the entities to copies, which GORM cannot overwrite.
func guardAgainstReturning(s statement, entities *entitySet) returningGuard {
	stmt := s.db.Statement
	_, returning := stmt.Clauses["RETURNING"]
	if !returning || stmt.ReflectValue.Kind() == reflect.Struct {
		return returningGuard{}
	}
	copies := map[reflect.Value]reflect.Value{}
	for _, e := range entities.rows {
		copies[e.value] = copyOf(e.value)
	}
	entities.move(copies)
	return returningGuard{s, entities}
}

// restore puts the recorders into the slice's new elements, and moves the entities there.
func (g returningGuard) restore() {
	if g.entities == nil {
		return
	}
	stmt := g.db.Statement
	returned := entitiesOf(stmt.ReflectValue, stmt.Schema)
	byID := make(map[string]*entity, len(returned))
	for _, row := range returned {
		byID[row.id(g.ctx())] = row
	}
	elements := map[reflect.Value]reflect.Value{}
	for i, e := range g.entities.rows {
		row := byID[e.id(g.ctx())]
		if g.op == creating && len(returned) == len(g.entities.rows) {
			row = returned[i] // The copy lacks a generated key, so go by position.
		}
		if row != nil && row.value.Type() == e.value.Type() {
			elements[e.value] = row.value
		}
	}
	g.entities.move(elements)
}
