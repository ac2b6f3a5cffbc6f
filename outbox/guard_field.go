package outbox

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/callers"
	"github.com/gormbox/gormbox/internal/journal"
)

// Some of GORM's calls take an entity's values and show the entity to no callback.
// They read through the accessors of its schema, which then return values that stand for the entity too.

func guardFields(model *schema.Schema) {
	for _, field := range model.Fields {
		if field.DBName != "" {
			guardColumn(model, field)
		} else {
			guardReplace(model, field)
		}
	}
}

func guardColumn(model *schema.Schema, field *schema.Field) {
	valueOf, set := field.ValueOf, field.Set
	field.ValueOf = func(ctx context.Context, entity reflect.Value) (any, bool) {
		value, zero := valueOf(ctx, entity)
		if ctx == journal.PluginRead || !hasUnattendedEvents(entity) {
			return value, zero
		}
		switch above := callers.Above(); {
		case above.Has(callers.Assignments):
			return assignedValue{value, model}, zero
		case zero:
		case above.Has(callers.BuildCondition | callers.Find | callers.FirstOrCreate):
			return conditionValue{value, addressable(reflect.Indirect(entity))}, false
		case above.Has(callers.KeysOf | callers.AssociationDelete):
			return refusedKey{value: value, model: model, ofArgument: above.Has(callers.KeysOfArguments)}, false
		}
		return value, zero
	}
	field.Set = func(ctx context.Context, entity reflect.Value, value any) error {
		switch wrapped := value.(type) {
		case assignedValue:
			value = wrapped.value
		case conditionValue:
			value = wrapped.value
			wrapped.shareEventsWith(reflect.Indirect(entity))
		}
		return set(ctx, entity, value)
	}
}

// hasUnattendedEvents reports a struct with events that await a write, and that no running write has taken on.
func hasUnattendedEvents(entity reflect.Value) bool {
	entity = reflect.Indirect(entity)
	if entity.Kind() != reflect.Struct {
		return false
	}
	entity = addressable(entity)
	return slices.ContainsFunc(journal.Paths[Message](entity.Type()), func(path journal.Path) bool {
		log := journal.LogAt[Message](entity, path)
		return log != nil && journal.AwaitsWrite(log) && !journal.Latest(log).Pinned()
	})
}

// assignedValue is what an update sets, from an entity that need not be its model. It fails a write without the plugin.
type assignedValue struct {
	value any
	model *schema.Schema
}

// GormValue implements [gorm.Valuer].
func (v assignedValue) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	if lacksPlugin(db) {
		_ = db.AddError(notRegisteredError(v.model))
	}
	return clause.Expr{SQL: "?", Vars: []any{v.value}}
}

// conditionValue is a condition of FirstOrCreate(dest, entity). If GORM sets it in dest, to create that, the events go along.
type conditionValue struct {
	value  any
	entity reflect.Value
}

// GormValue implements [gorm.Valuer]. It fails the query if dest could not take the events.
func (v conditionValue) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	if !v.fits(db.Statement.ReflectValue) && db.Error == nil {
		_ = db.AddError(fmt.Errorf("%w: the %s in FirstOrCreate's conditions has events that its destination cannot take; "+
			"use conditions without events, and pass the entity to For", journal.ErrAmbiguous, v.entity.Type().Name()))
	}
	return clause.Expr{SQL: "?", Vars: []any{v.value}}
}

// fits reports a struct of the entity's type that has no events but the entity's.
func (v conditionValue) fits(dest reflect.Value) bool {
	if !dest.CanAddr() || dest.Type() != v.entity.Type() {
		return false
	}
	return !slices.ContainsFunc(journal.Paths[Message](dest.Type()), func(path journal.Path) bool {
		from, to := journal.LogAt[Message](v.entity, path), journal.LogAt[Message](dest, path)
		return from != nil && (to == nil || *to != *from && len(journal.Unstored(to, nil)) > 0)
	})
}

func (v conditionValue) shareEventsWith(dest reflect.Value) {
	if !v.fits(dest) {
		return
	}
	for _, path := range journal.Paths[Message](dest.Type()) {
		if from := journal.LogAt[Message](v.entity, path); from != nil {
			*journal.LogAt[Message](dest, path) = *from
		}
	}
}
