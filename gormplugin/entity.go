package gormplugin

import (
	"context"
	"fmt"
	"reflect"

	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// entity is a struct that takes part in a write.
type entity struct {
	value    reflect.Value // addressable
	recorder *eventLog
	path     journal.Path // from value to recorder
	schema   *schema.Schema
	// row, if not nil, is the entity whose primary key the write goes by.
	row     *entity
	outcome outcome
	// handover, if not nil, is the For that the entity came from.
	handover *handover
	// key, if not nil, is the primary key of a row that no struct of the statement names.
	key []any
	// inCascade marks a child that its parent's delete may take along.
	inCascade bool
	// revisited marks an entity that a cycle of associations has led back to. The enclosing call stores its events.
	revisited bool
}

// outcome is what a write did to an entity's row.
type outcome int

const (
	// missed: the write failed, or matched no row.
	missed outcome = iota
	written
	// passedOver: the write was not about this entity's changes.
	passedOver
)

// eventLog is the inside of a recorder.
type eventLog = journal.Log[outbox.Message]

func recorderPaths(t reflect.Type) []journal.Path { return journal.Paths[outbox.Message](t) }

// newEntity returns an addressable struct with its first recorder, if it has one.
func newEntity(value reflect.Value, of *schema.Schema) *entity {
	e := &entity{schema: of}
	if paths := recorderPaths(value.Type()); len(paths) > 0 {
		e.path = paths[0]
	}
	e.moveTo(value)
	return e
}

// moveTo points the entity at another struct of its type.
func (e *entity) moveTo(value reflect.Value) {
	e.value = value
	if e.path != nil {
		e.recorder = journal.LogAt[outbox.Message](value, e.path)
	}
}

// siblings returns an entity for each further recorder of the same struct.
func (e *entity) siblings() (siblings []*entity) {
	for i, path := range recorderPaths(e.value.Type()) {
		if i > 0 {
			sibling := *e
			sibling.path = path
			sibling.moveTo(e.value)
			siblings = append(siblings, &sibling)
		}
	}
	return siblings
}

// name is what errors call the entity.
func (e *entity) name() string { return e.value.Type().Name() }

func indirect(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

// entitiesOf returns the struct in value, or the structs of a slice.
func entitiesOf(value reflect.Value, of *schema.Schema) (entities []*entity) {
	value = indirect(value)
	switch value.Kind() {
	case reflect.Struct:
		if !value.CanAddr() {
			value = copyOf(value)
		}
		return []*entity{newEntity(value, of)}
	case reflect.Slice, reflect.Array:
		for i := range value.Len() {
			entities = append(entities, entitiesOf(value.Index(i), of)...)
		}
	}
	return entities
}

// copyOf returns an addressable copy.
func copyOf(value reflect.Value) reflect.Value {
	duplicate := reflect.New(value.Type()).Elem()
	duplicate.Set(value)
	return duplicate
}

// namedKey returns the key that the event or the entity names, or the zero value.
func (e *entity) namedKey(recorded *entry) outbox.Key {
	if recorded.Message.Key != (outbox.Key{}) {
		return recorded.Message.Key
	}
	if own, ok := journal.OwnerAs[outbox.Aggregated](e.value, e.path); ok {
		return own.OutboxAggregate()
	}
	return outbox.Key{}
}

// message completes a recorded event with what the write has settled.
func (e *entity) message(ctx context.Context, recorded *entry, table string) (m outbox.Message, err error) {
	m = recorded.Message
	m.Key = e.namedKey(recorded)
	id := e.id(ctx)
	if id == noID && e.handover != nil {
		id = m.Key.ID
		if id == noID {
			return m, fmt.Errorf("%w %q: the write names no single row to take a key from; give the %s an OutboxAggregate method, "+
				"or record the event with outbox.Aggregate", outbox.ErrInvalidEvent, m.EventType, e.name())
		}
	}
	if id == noID && (m.Key == outbox.Key{} || recorded.WithID != nil) {
		return m, fmt.Errorf("%w %q: the %s has no primary key; set it, or record the event with outbox.Aggregate",
			outbox.ErrInvalidEvent, m.EventType, e.schema.Name)
	}
	if m.Key == (outbox.Key{}) {
		m.Key = outbox.Key{Type: table, ID: id}
	}
	if recorded.WithID != nil {
		m.Payload, err = recorded.WithID(id)
	}
	return m, err
}
