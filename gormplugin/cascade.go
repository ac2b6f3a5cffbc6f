package gormplugin

import (
	"context"
	"reflect"
	"slices"

	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/journal"
)

// cascade learns which loaded children a delete such as Select("Items").Delete(&order) takes along.
// GORM deletes them through an empty model, so no callback sees them. Their rows are looked up before and after.
type cascade struct {
	lookup   lookup
	children map[*schema.Schema][]*entity
	existed  map[*entity]bool // before the delete
}

// loadedChildren returns the descendants of parents that have a key and events. seen guards against cycles.
func loadedChildren(ctx context.Context, parents []*entity, seen map[reflect.Value]bool) (found []*entity) {
	for _, parent := range parents {
		if seen[parent.value] || parent.value.Type() != parent.schema.ModelType {
			continue
		}
		seen[parent.value] = true
		for _, relation := range slices.Concat(parent.schema.Relationships.HasOne, parent.schema.Relationships.HasMany) {
			children := entitiesOf(relation.Field.ReflectValueOf(ctx, parent.value), relation.FieldSchema)
			for _, child := range children {
				for _, e := range append(child.siblings(), child) {
					hasEvents := e.recorder != nil && len(journal.Unstored(e.recorder, nil)) > 0
					if hasEvents && !seen[e.value] && e.primaryKey(ctx) != nil {
						e.inCascade, e.outcome = true, passedOver
						found = append(found, e)
					}
				}
			}
			found = append(found, loadedChildren(ctx, children, seen)...)
		}
	}
	return found
}

// newCascade follows those of the entities that loadedChildren found.
func newCascade(s statement, entities []*entity) cascade {
	c := cascade{lookup: lookup{s}}
	for _, e := range entities {
		if !e.inCascade {
			continue
		}
		if c.children == nil {
			c.children, c.existed = map[*schema.Schema][]*entity{}, map[*entity]bool{}
		}
		c.children[e.schema] = append(c.children[e.schema], e)
	}
	return c
}

// lock locks the children's rows before the delete, and notes which exist.
func (c *cascade) lock() error {
	return c.lookUp(func(child *entity, exists bool) { c.existed[child] = exists })
}

// verify counts the children as written that the delete has removed.
func (c *cascade) verify() error {
	return c.lookUp(func(child *entity, exists bool) {
		if c.existed[child] && !exists {
			child.outcome = written
		}
	})
}

// lookUp locks the children's rows, with one query for each table, and tells visit whether each child has one.
func (c *cascade) lookUp(visit func(child *entity, exists bool)) error {
	for _, children := range c.children {
		found, err := c.lookup.lockVisible(children)
		if err != nil {
			return err
		}
		for _, child := range children {
			visit(child, found[child.id(c.lookup.ctx())])
		}
	}
	return nil
}
