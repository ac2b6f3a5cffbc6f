package gormplugin

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/callers"
)

// operation is the kind of a write, named as in GORM's callbacks.
type operation string

const (
	creating  operation = "create"
	updating  operation = "update"
	deleting  operation = "delete"
	executing operation = "raw"
)

// statement answers questions about a write from what GORM knows of it. It never asks the database.
type statement struct {
	db *gorm.DB
	op operation
}

func (s statement) ctx() context.Context { return s.db.Statement.Context }

func (s statement) onMySQL() bool { return s.db.Name() == "mysql" }

// proceeds reports that nothing has failed so far, and that this is no dry run.
func (s statement) proceeds() bool { return s.db.Error == nil && !s.db.DryRun }

// noModel stands in for the schema of a statement that has none.
var noModel = &schema.Schema{Name: "row", ModelType: reflect.TypeFor[struct{}]()}

// model returns the schema of the rows that the statement writes, or noModel.
func (s statement) model() *schema.Schema {
	if s.op == executing || s.db.Statement.Schema == nil {
		return noModel
	}
	return s.db.Statement.Schema
}

// mayHaveEvents is the cheap test that lets writes of other models pass untouched.
func (s statement) mayHaveEvents() bool {
	stmt := s.db.Statement
	if len(handoversOf(stmt)) > 0 {
		return true
	}
	if stmt.Schema == nil {
		return false
	}
	if s.deletesAssociations() || len(recorderPaths(stmt.Schema.ModelType)) > 0 || len(s.assigned()) > 0 {
		return true
	}
	dest := indirect(reflect.ValueOf(stmt.Dest))
	return dest.Kind() == reflect.Struct && len(recorderPaths(dest.Type())) > 0
}

// structs returns the structs that GORM takes for the statement's rows, and any others that it was given.
func (s statement) structs() (rows, others []*entity) {
	stmt := s.db.Statement
	if s.model() == noModel {
		return nil, nil
	}
	rows = entitiesOf(stmt.ReflectValue, stmt.Schema)
	switch {
	case s.op == updating:
		return rows, entitiesOf(reflect.ValueOf(stmt.Dest), stmt.Schema)
	case s.op == creating && len(rows) == 0: // The values are in a map.
		return entitiesOf(reflect.ValueOf(stmt.Model), stmt.Schema), nil
	case s.op == creating:
		return rows, nil
	}
	return rows, entitiesOf(reflect.ValueOf(stmt.Model), stmt.Schema)
}

var attrsField, assignsField = statementField("attrs"), statementField("assigns")

func statementField(name string) []int {
	field, _ := reflect.TypeFor[gorm.Statement]().FieldByName(name)
	return field.Index
}

// assigned returns the structs with a recorder whose values FirstOrCreate writes, from Attrs and Assign.
func (s statement) assigned() (entities []*entity) {
	fields := [][]int{assignsField, attrsField}
	if s.op != creating { // Attrs count only for a new row.
		fields = fields[:1]
	}
	for _, index := range fields {
		field := reflect.ValueOf(s.db.Statement).Elem().FieldByIndex(index)
		if field.Type() != reflect.TypeFor[[]any]() { // checkGuards refuses such a GORM.
			continue
		}
		for _, value := range *(*[]any)(field.Addr().UnsafePointer()) { // GORM does not export them.
			entities = append(entities, entitiesOf(reflect.ValueOf(value), s.model())...)
		}
	}
	entities = slices.DeleteFunc(entities, func(e *entity) bool { return e.path == nil })
	if len(entities) == 0 || !callers.Above().Has(callers.FirstOrCreate) {
		return nil
	}
	return entities
}

// inAssociationMode reports that the running write is one by which an association's Delete, Replace or Clear unlinks rows.
func inAssociationMode() bool {
	above := callers.Above()
	return above.Has(callers.AssociationDelete) || above.Has(callers.AssociationReplace)
}

// isLimitedBy reports that an entity from For names the row of an update or a delete.
func (s statement) isLimitedBy(e *entity) bool {
	return s.op != creating && e.value.Type() == s.model().ModelType
}

// assignsKey reports that an update from a struct sets the primary key.
func (s statement) assignsKey() bool {
	selected, restricted := s.db.Statement.SelectAndOmitColumns(false, true)
	return s.op == updating && !slices.ContainsFunc(s.model().PrimaryFieldDBNames, func(column string) bool {
		chosen, named := selected[column]
		return !chosen && (named || restricted)
	})
}

// hasOr reports a condition from Or, which can match other rows than the one whose key GORM adds.
func (s statement) hasOr() bool {
	where, _ := s.db.Statement.Clauses["WHERE"].Expression.(clause.Where)
	return slices.ContainsFunc(where.Exprs, func(condition clause.Expression) bool {
		or, ok := condition.(clause.OrConditions)
		return ok && len(or.Exprs) == 1
	})
}

// keyInMap returns the primary key of a row that was created from a map, or nil.
func (s statement) keyInMap() (key []any) {
	dest := indirect(reflect.ValueOf(s.db.Statement.Dest))
	if s.op != creating || dest.Kind() != reflect.Map {
		return nil
	}
	values, _ := dest.Interface().(map[string]any)
	for _, field := range s.model().PrimaryFields {
		value := values[field.DBName]
		if value == nil {
			value = values[field.Name]
		}
		if value == nil {
			return nil
		}
		key = append(key, value)
	}
	return key
}

// rowOf returns the row that the statement writes for an entity, as far as that is known.
func (s statement) rowOf(e *entity) rowName {
	if s.op == executing {
		return rowName{}
	}
	return rowName{s.tableOf(e), e.id(s.ctx())}
}

// deletesAssociations reports a delete such as Select("Items").Delete(&order).
func (s statement) deletesAssociations() bool {
	return s.op == deleting && len(s.db.Statement.Selects) > 0
}

// savesAssociation reports a create that GORM runs for an entity's associations.
func (s statement) savesAssociation() bool {
	_, nested := s.db.Get("gorm:saved_association_map")
	return nested && s.op == creating && s.db.DisableNestedTransaction
}

// hooks reports whether hooks that could record events run before and after the SQL.
func (s statement) hooks() (before, after bool) {
	model := s.model()
	switch {
	case s.db.Statement.SkipHooks || len(recorderPaths(model.ModelType)) == 0:
		return false, false
	case s.op == creating:
		return model.BeforeSave || model.BeforeCreate, model.AfterSave || model.AfterCreate
	case s.op == updating:
		return model.BeforeSave || model.BeforeUpdate, model.AfterSave || model.AfterUpdate
	}
	return model.BeforeDelete, model.AfterDelete
}

var unquote = strings.NewReplacer(`"`, "", "`", "")

// tableOf returns an entity's default aggregate type: its table's name, and never an alias.
func (s statement) tableOf(e *entity) string {
	expr := s.db.Statement.TableExpr
	switch {
	case e.inCascade:
		return e.schema.Table
	case expr == nil:
		return s.db.Statement.Table
	}
	words := strings.Fields(unquote.Replace(expr.SQL))
	if len(words) == 0 || len(expr.Vars) > 0 {
		return e.schema.Table
	}
	return words[0]
}
