package gormplugin

import (
	"reflect"
	"slices"

	"gorm.io/gorm/schema"
)

// loadedChildren returns the descendants with events that a delete of parents may take along.
// GORM deletes them through an empty model, so no callback sees them.
func (c *call) loadedChildren(parents []*entity, seen map[reflect.Value]bool) (found []*entity) {
	for _, parent := range parents {
		if seen[parent.value] || parent.value.Type() != parent.schema.ModelType {
			continue
		}
		seen[parent.value] = true
		for _, relation := range slices.Concat(parent.schema.Relationships.HasOne, parent.schema.Relationships.HasMany) {
			children := entitiesOf(relation.Field.ReflectValueOf(c.ctx(), parent.value), relation.FieldSchema)
			for _, child := range children {
				if !seen[child.value] && child.recorder != nil && child.primaryKey(c.ctx()) != nil && len(c.entries(child)) > 0 {
					child.inCascade, child.outcome = true, passedOver
					found = append(found, child)
				}
			}
			found = append(found, c.loadedChildren(children, seen)...)
		}
	}
	return found
}

// cascade groups the children that a delete may take along by their schema.
func (c *call) cascade() map[*schema.Schema][]*entity {
	var groups map[*schema.Schema][]*entity
	for _, e := range c.entities {
		if e.inCascade {
			if groups == nil {
				groups = map[*schema.Schema][]*entity{}
			}
			groups[e.schema] = append(groups[e.schema], e)
		}
	}
	return groups
}

// probeCascade locks the rows of those children, and tells visit whether each has one.
func (c *call) probeCascade(visit func(child *entity, exists bool)) error {
	for _, children := range c.cascade() {
		found, err := c.existing(c.locking(c.probe(children[0])), children)
		if err != nil {
			return err
		}
		for _, child := range children {
			visit(child, found[child.id(c.ctx())])
		}
	}
	return nil
}

// lockCascade notes which children exist before the delete.
func (c *call) lockCascade() error {
	return c.probeCascade(func(child *entity, exists bool) { child.existed = exists })
}

// verifyCascade counts the children as written that the delete has removed.
func (c *call) verifyCascade() error {
	return c.probeCascade(func(child *entity, exists bool) {
		if child.existed && !exists {
			child.outcome = written
		}
	})
}
