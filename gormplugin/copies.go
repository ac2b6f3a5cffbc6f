package gormplugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm/schema"
	"gorm.io/gorm/utils"

	"github.com/gormbox/gormbox/internal/journal"
)

// A struct that embeds an entity is either that entity's row, or holds a copy of it, as a history row does.
// A copy shares the entity's events, and must not store them under its own key.

// checkIsNoCopy refuses a struct whose embedded entity has a key that is not the row's.
func (e *entity) checkIsNoCopy(ctx context.Context) error {
	if e.value.Type() != e.schema.ModelType {
		return nil
	}
	for _, inner := range journal.Owners(e.value, e.path)[1:] {
		id := ownID(inner)
		isRowKey := func(value any) bool { return keyText(value) == id }
		if id != noID && !slices.ContainsFunc(e.primaryKey(ctx), isRowKey) {
			return copyError(e.value.Type(), inner.Type())
		}
	}
	return nil
}

// checkNoCopyWasFirst refuses an entity whose events went to another table with a struct that embeds it, earlier in tx.
// That finds the copies which their key does not give away.
func (e *entity) checkNoCopyWasFirst(tx journal.Transaction, table string) error {
	latest := journal.Latest(e.recorder)
	if latest == nil || !latest.StagedIn(tx) {
		return nil
	}
	taker := latest.Attempt()
	if taker.Struct == nil || taker.Struct == e.value.Type() || taker.Table == table {
		return nil
	}
	for _, path := range recorderPaths(taker.Struct) {
		for i := range path {
			inner := taker.Struct.FieldByIndex(path[:i+1]).Type
			if inner == e.value.Type() || inner == reflect.PointerTo(e.value.Type()) {
				return copyError(taker.Struct, e.value.Type())
			}
		}
	}
	return nil
}

// ownID returns the first field of the key that a struct would have as a model, or noID if that is not set.
func ownID(value reflect.Value) string {
	var key []int
	for _, field := range reflect.VisibleFields(value.Type()) {
		settings := schema.ParseTagSetting(field.Tag.Get("gorm"), ";")
		if field.IsExported() && utils.CheckTruth(settings["PRIMARYKEY"], settings["PRIMARY_KEY"]) {
			key = field.Index
			break
		}
		if field.Name == "ID" {
			key = field.Index
		}
	}
	if key == nil {
		return noID
	}
	field, err := value.FieldByIndexErr(key)
	if err != nil || field.IsZero() {
		return noID
	}
	return keyText(field.Interface())
}

func copyError(outer, inner reflect.Type) error {
	return fmt.Errorf("%w: a %s holds a copy of a %s that has events; write the %[3]s first, or pass it to For if this is its own row",
		ErrAmbiguous, outer.Name(), inner.Name())
}
