package gormplugin

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"gorm.io/gorm/schema"

	"github.com/gormbox/gormbox/outbox"
)

// entity is a struct that takes part in a write.
type entity struct {
	value    reflect.Value // addressable
	recorder *outbox.Recorder
	schema   *schema.Schema
	// row, if not nil, is the entity whose primary key the write goes by.
	row     *entity
	outcome outcome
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

var (
	recorderType  = reflect.TypeFor[outbox.Recorder]()
	recorderPaths sync.Map // from a struct type to the index of its recorder, or nil
)

// recorderPath returns the index of a struct type's recorder, or nil.
func recorderPath(t reflect.Type) []int {
	if path, ok := recorderPaths.Load(t); ok {
		return path.([]int)
	}
	var path []int
	for _, field := range reflect.VisibleFields(t) {
		if path == nil && (field.Type == recorderType || field.Type == reflect.PointerTo(recorderType)) {
			path = field.Index
		}
	}
	recorderPaths.Store(t, path)
	return path
}

// recorderOf returns the recorder of an addressable struct, or nil.
func recorderOf(value reflect.Value) *outbox.Recorder {
	path := recorderPath(value.Type())
	if path == nil {
		return nil
	}
	field, err := value.FieldByIndexErr(path)
	if err != nil {
		return nil
	}
	if field.Kind() != reflect.Pointer {
		field = field.Addr()
	}
	return (*outbox.Recorder)(field.UnsafePointer()) // The field may be unexported.
}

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
		return []*entity{{value: value, recorder: recorderOf(value), schema: of}}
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

// message completes a recorded event with what the write has settled.
func (e *entity) message(ctx context.Context, recorded *entry, table string) (m outbox.Message, err error) {
	m = recorded.Message
	id := e.id(ctx)
	if own, ok := e.value.Addr().Interface().(outbox.Aggregated); ok && m.Key == (outbox.Key{}) {
		m.Key = own.OutboxAggregate()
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
