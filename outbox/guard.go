package outbox

import (
	"fmt"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/journal"
)

// guard fails a write that would leave its entity's events behind, as no plugin is there to store them.
// GORM asks the type of every field for clauses when it first meets a model, even of a field that it ignores.
type guard struct{}

// CreateClauses implements [schema.CreateClausesInterface].
func (g guard) CreateClauses(field *schema.Field) []clause.Interface {
	guardFields(field.Schema) // This is the one moment at which nothing else uses the schema.
	return []clause.Interface{g}
}

// UpdateClauses implements [schema.UpdateClausesInterface].
func (g guard) UpdateClauses(*schema.Field) []clause.Interface { return []clause.Interface{g} }

// DeleteClauses implements [schema.DeleteClausesInterface].
func (g guard) DeleteClauses(*schema.Field) []clause.Interface { return []clause.Interface{g} }

// Name implements [clause.Interface].
func (guard) Name() string { return "" }

// Build implements [clause.Interface]. It adds no SQL.
func (guard) Build(clause.Builder) {}

// MergeClause implements [clause.Interface].
func (guard) MergeClause(*clause.Clause) {}

// ModifyStatement implements [gorm.StatementModifier]. GORM calls it just before it sends the SQL.
func (guard) ModifyStatement(stmt *gorm.Statement) {
	if !lacksPlugin(stmt.DB) {
		return
	}
	if hasEvents(reflect.ValueOf(stmt.Model)) || hasEvents(reflect.ValueOf(stmt.Dest)) {
		_ = stmt.AddError(notRegisteredError(stmt.Schema))
	}
}

// lacksPlugin reports a write that is about to run without the plugin.
func lacksPlugin(db *gorm.DB) bool {
	return db.Plugins[journal.PluginName] == nil && !db.DryRun && db.Error == nil
}

func notRegisteredError(model *schema.Schema) error {
	return fmt.Errorf("%w: the %s has events to store", journal.ErrNotRegistered, model.Name)
}

// addressable returns value, or a copy if that has no address.
func addressable(value reflect.Value) reflect.Value {
	if value.CanAddr() {
		return value
	}
	duplicate := reflect.New(value.Type()).Elem()
	duplicate.Set(value)
	return duplicate
}

// hasEvents reports whether a struct, or any of a slice, has events that await a write.
func hasEvents(value reflect.Value) bool { return len(latestEvents(value)) > 0 }

// latestEvents returns the newest entry of each recorder in a struct or a slice that has events which await a write.
func latestEvents(value reflect.Value) (latest []*journal.Entry[Message]) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		return latestEvents(value.Elem())
	case reflect.Slice, reflect.Array:
		for i := range value.Len() {
			latest = append(latest, latestEvents(value.Index(i))...)
		}
	case reflect.Struct:
		for _, path := range journal.Paths[Message](value.Type()) {
			value = addressable(value)
			log := journal.LogAt[Message](value, path)
			if log != nil && journal.AwaitsWrite(log) {
				latest = append(latest, journal.Latest(log))
			}
		}
	}
	return latest
}
