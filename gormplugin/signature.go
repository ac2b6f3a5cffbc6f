package gormplugin

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/journal"
)

// signatureOf sums up what a statement writes. A retry of the statement has the same signature.
func signatureOf(s statement) journal.Signature {
	stmt := s.db.Statement
	dest := indirect(reflect.ValueOf(stmt.Dest))
	var text strings.Builder
	switch {
	case s.op == executing:
		text.WriteString(stmt.SQL.String())
		for _, value := range stmt.Vars {
			writeValue(&text, value)
		}
		return journal.Signature(text.String())
	case s.op == deleting:
		return journal.Deletion
	case s.op == creating, dest.Kind() == reflect.Struct && slices.Contains(stmt.Selects, "*"):
		return journal.WholeRow
	}
	values := map[string]any{}
	addAssignments(values, dest, s.model())
	set, _ := stmt.Clauses["SET"].Expression.(clause.Set) // from gorm.G's Set, or from gorm/gen
	for _, assignment := range set {
		values[assignment.Column.Name] = assignment.Value
	}
	fmt.Fprint(&text, stmt.Selects, stmt.Omits)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(name)
		writeValue(&text, values[name])
	}
	return journal.Signature(text.String())
}

func writeValue(text *strings.Builder, value any) {
	switch value.(type) {
	case time.Time, *time.Time, *gorm.DB: // A retry reads the clock again, and builds its subquery again.
	default:
		_ = json.NewEncoder(text).Encode(value) // What cannot be encoded counts by its name alone.
	}
}

// addAssignments adds what an update from a map or a struct sets, by the names of the model's fields.
func addAssignments(values map[string]any, dest reflect.Value, model *schema.Schema) {
	switch dest.Kind() {
	case reflect.Map:
		given, _ := dest.Interface().(map[string]any)
		for name, value := range given {
			if field := model.LookUpField(name); field != nil {
				name = field.Name
			}
			values[name] = value
		}
	case reflect.Struct:
		for _, field := range model.Fields {
			if field.DBName == "" || field.AutoUpdateTime != 0 {
				continue
			}
			found, ok := dest.Type().FieldByName(field.BindNames[0])
			if !ok {
				continue
			}
			value, err := dest.FieldByIndexErr(found.Index)
			if err == nil && value.CanInterface() && !value.IsZero() {
				values[field.BindNames[0]] = value.Interface()
			}
		}
	}
}
