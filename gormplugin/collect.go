package gormplugin

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm/clause"
)

// collect finds the entities in the statement's model, its values, a For clause and a delete's associations.
func (c *call) collect() error {
	stmt := c.db.Statement
	c.rows = entitiesOf(stmt.ReflectValue, stmt.Schema)
	var others []*entity
	switch {
	case c.op == updating:
		others = entitiesOf(reflect.ValueOf(stmt.Dest), stmt.Schema)
	case c.op == deleting, len(c.rows) == 0:
		others = entitiesOf(reflect.ValueOf(stmt.Model), stmt.Schema)
	}
	if handed, ok := stmt.Clauses[handedOverClause].Expression.(handedOver); ok {
		rows := entitiesOf(reflect.ValueOf(handed.entity), stmt.Schema)
		if c.op == creating || len(rows) != 1 || rows[0].primaryKey(c.ctx()) == nil {
			return fmt.Errorf("gormbox: For takes one %s with its primary key set, for an update or a delete", stmt.Schema.Name)
		}
		others, c.rows = append(others, c.rows...), rows
		stmt.AddClause(clause.Where{Exprs: []clause.Expression{c.keyIn(rows)}})
	}
	if len(c.rows) == 1 && len(others) > 0 && c.rows[0].primaryKey(c.ctx()) == nil && others[0].primaryKey(c.ctx()) != nil {
		c.rows, others = others, c.rows
	}
	if c.op == creating && len(c.rows) == 0 { // The values are in a map.
		c.rows, others = others, nil
	}
	all := slices.Clone(c.rows)
	for _, other := range others {
		if len(c.rows) == 1 {
			other.row = c.rows[0]
		}
		if !slices.ContainsFunc(c.rows[:min(len(c.rows), 1)], func(row *entity) bool { return row.recorder == other.recorder }) {
			all = append(all, other)
		}
	}
	if c.op == deleting && len(stmt.Selects) > 0 {
		all = append(all, c.loadedChildren(c.rows, map[reflect.Value]bool{})...)
	}
	c.entities = slices.DeleteFunc(all, func(e *entity) bool { return e.recorder == nil })
	return nil
}
