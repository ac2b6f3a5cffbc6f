package gormplugin

import (
	"context"
	"reflect"
	"strings"

	"gorm.io/gorm"
)

// operation is the kind of a write, named as in GORM's callbacks.
type operation string

const (
	creating operation = "create"
	updating operation = "update"
	deleting operation = "delete"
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

// mayHaveEvents is the cheap test that lets writes of other models pass untouched.
func (s statement) mayHaveEvents() bool {
	stmt := s.db.Statement
	if stmt.Schema == nil {
		return false
	}
	_, handedOver := stmt.Clauses[handedOverClause]
	if handedOver || s.deletesAssociations() || recorderPath(stmt.Schema.ModelType) != nil {
		return true
	}
	dest := indirect(reflect.ValueOf(stmt.Dest))
	return dest.Kind() == reflect.Struct && recorderPath(dest.Type()) != nil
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
	model := s.db.Statement.Schema
	switch {
	case s.db.Statement.SkipHooks || recorderPath(model.ModelType) == nil:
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
