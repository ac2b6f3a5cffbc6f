package gormplugin

import "reflect"

// guardAgainstReturning returns a function that puts the recorders back into a slice
// whose elements GORM has replaced with the rows of a RETURNING clause.
func (c *call) guardAgainstReturning() (restore func()) {
	stmt := c.db.Statement
	if _, returning := stmt.Clauses["RETURNING"]; !returning || stmt.ReflectValue.Kind() == reflect.Struct {
		return func() {}
	}
	for _, e := range c.rows {
		e.value = copyOf(e.value)
		e.recorder = recorderOf(e.value)
	}
	return func() {
		returned := entitiesOf(stmt.ReflectValue, stmt.Schema)
		byID := make(map[string]*entity, len(returned))
		for _, row := range returned {
			byID[row.id(c.ctx())] = row
		}
		for i, e := range c.rows {
			row := byID[e.id(c.ctx())]
			if c.op == creating && len(returned) == len(c.rows) {
				row = returned[i]
			}
			if row != nil && row.recorder != nil && e.recorder != nil {
				*row.recorder = *e.recorder
				e.value, e.recorder = row.value, row.recorder
			}
		}
		c.recorders = nil
	}
}
