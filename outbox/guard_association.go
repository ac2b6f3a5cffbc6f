package outbox

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
	"gorm.io/gorm/utils"

	"github.com/gormbox/gormbox/internal/callers"
	"github.com/gormbox/gormbox/internal/journal"
)

// Association mode unlinks rows through a blank model, so no callback sees the entities, and none can store their
// events. GORM touches them only through their schema's accessors, which is where such a call is made to fail.

// refusedKey is a key that Association.Delete has read from an owner or a child that has events.
// It fails the statement which it is put into.
type refusedKey struct {
	value any
	model *schema.Schema
	// ofArgument tells an entity that was passed to Delete from the association's owner.
	ofArgument bool
}

// String lets GORM match the key with the loaded entities, to take the unlinked ones from their owner.
func (k refusedKey) String() string { return utils.ToStringKey(k.value) }

// GormValue implements [gorm.Valuer].
func (k refusedKey) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	// Unlinking a parent writes only its child's row. Under Unscoped, GORM would also ignore the error and go on.
	isParent := k.ofArgument && slices.ContainsFunc(db.Statement.Schema.Relationships.BelongsTo, func(parent *schema.Relationship) bool {
		return parent.FieldSchema.ModelType == k.model.ModelType
	})
	if !isParent && !db.DryRun && db.Error == nil {
		_ = db.AddError(unlinkError(k.model))
	}
	return clause.Expr{SQL: "?", Vars: []any{k.value}}
}

// guardReplace fails Association.Replace when that takes a child that has events from its owner,
// and Association.Clear also when the owner has events.
func guardReplace(model *schema.Schema, field *schema.Field) {
	set := field.Set
	field.Set = func(ctx context.Context, owner reflect.Value, children any) error {
		isParent := func(parent *schema.Relationship) bool { return parent.Field == field }
		above := callers.Above()
		if !above.Has(callers.AssociationReplace) || slices.ContainsFunc(model.Relationships.BelongsTo, isParent) {
			return set(ctx, owner, children)
		}
		// With children to save, GORM goes on to update the owner.
		clears := !above.Has(callers.AddingChild)
		if clears && hasEvents(owner) {
			return unlinkError(model)
		}
		kept := latestEvents(reflect.ValueOf(children))
		old, _ := field.ValueOf(ctx, owner)
		for _, event := range latestEvents(reflect.ValueOf(old)) {
			if !slices.Contains(kept, event) {
				return fmt.Errorf("%w: Replace and Clear cannot store the events of the %s's %s; %s",
					journal.ErrAmbiguous, model.Name, field.Name, writeFirst)
			}
		}
		return set(ctx, owner, children)
	}
}

const writeFirst = "in one transaction, save or delete the entity first, and then change the association"

func unlinkError(model *schema.Schema) error {
	return fmt.Errorf("%w: an association's Delete and Clear cannot store the events of a %s; %s", journal.ErrAmbiguous, model.Name, writeFirst)
}
