package outbox

import (
	"bytes"
	"database/sql"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// idPatch returns a function that gives the payload with a key in its empty ID fields, or nil if there are none.
//
// Only encoding/json and the event's own marshalers know where a field ends up in the payload.
// So the function sets the fields in a private copy of the event, and marshals that.
func idPatch(event reflect.Value, isEncoder bool, payload []byte) (func(id string) ([]byte, error), error) {
	if !contentsOf(event.Type()).mayHoldID() {
		return nil, nil
	}
	var paths []string
	snapshot, err := copyEvent(event, isEncoder, func(path string, _ reflect.Value) error {
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	original := recordedEvent{value: snapshot, byPointer: event.CanAddr(), isEncoder: isEncoder, payload: payload, idPaths: paths}
	return func(id string) ([]byte, error) {
		filled, err := original.fillIDs(id)
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrInvalidEvent, snapshot.Type(), err)
		}
		return filled, nil
	}, nil
}

// recordedEvent is a private copy of an event that has empty ID fields.
type recordedEvent struct {
	value                reflect.Value
	byPointer, isEncoder bool
	payload              []byte
	idPaths              []string
}

func (r recordedEvent) marshal(event reflect.Value) ([]byte, error) {
	// Marshalers with a pointer receiver run only for a pointer.
	if r.byPointer {
		event = event.Addr()
	}
	payload, _, err := marshal(event.Interface())
	return payload, err
}

// checkUnchanged fails if the event's own code reads something that the copy shares, and that has changed.
func (r recordedEvent) checkUnchanged() error {
	if !r.isEncoder && !contentsOf(r.value.Type()).opaque {
		return nil
	}
	again, err := r.marshal(r.value)
	if err == nil && !bytes.Equal(again, r.payload) {
		return errors.New(`its payload has changed since Record, so outbox:"id" cannot be filled in: give it values that nothing changes, or set the ID yourself`)
	}
	return err
}

// fillIDs sets the fields at one path after another, and checks that each shows in the payload.
func (r recordedEvent) fillIDs(id string) (payload []byte, err error) {
	if err := r.checkUnchanged(); err != nil {
		return nil, err
	}
	event, payload := r.value, r.payload
	for _, path := range r.idPaths {
		changed := false
		event, err = copyEvent(event, r.isEncoder, func(at string, field reflect.Value) error {
			if at != path {
				return nil
			}
			if err := setID(field, id); err != nil {
				return fmt.Errorf("the key %q does not fit the field %s: %w", id, path, err)
			}
			changed = !field.IsZero()
			return nil
		})
		if err != nil {
			return nil, err
		}
		filled, err := r.marshal(event)
		if err != nil {
			return nil, err
		}
		if changed && bytes.Equal(filled, payload) {
			return nil, notInPayload(path)
		}
		payload = filled
	}
	return payload, nil
}

func notInPayload(path string) error {
	return fmt.Errorf(`the field %s is tagged outbox:"id" but is not part of the payload: give it a member of its own, or remove the tag`, path)
}

// setID parses a key into a field.
func setID(field reflect.Value, id string) error {
	switch {
	case field.Kind() == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return setID(field.Elem(), id)
	case field.Kind() == reflect.String:
		field.SetString(id)
		return nil
	case field.CanInt():
		number, err := strconv.ParseInt(id, 10, field.Type().Bits())
		field.SetInt(number)
		return err
	case field.CanUint():
		number, err := strconv.ParseUint(id, 10, field.Type().Bits())
		field.SetUint(number)
		return err
	}
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(id))
	case sql.Scanner:
		return target.Scan(id)
	default:
		quoted, _ := json.Marshal(id) // Strings always marshal.
		return json.Unmarshal(quoted, target)
	}
}

// copyEvent copies what the event's JSON is made from, and calls visit for each empty ID field of the copy.
// A path names the struct fields that lead to it, so the elements of a slice or a map share one.
func copyEvent(event reflect.Value, isEncoder bool, visit func(path string, field reflect.Value) error) (reflect.Value, error) {
	c := copier{visit: visit, open: map[reference]bool{}}
	if event.CanAddr() {
		c.open[reference{event.Addr().Pointer(), event.Addr().Type()}] = true
	}
	copied := c.copy(event, "", isEncoder)
	return copied, c.err
}

type copier struct {
	visit func(path string, field reflect.Value) error
	open  map[reference]bool // being copied; a marshaler can hide a cycle from encoding/json
	err   error
}

type reference struct {
	address uintptr
	typ     reflect.Type
}

func (c *copier) copy(value reflect.Value, path string, custom bool) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	c.detach(copied, path, custom)
	return copied
}

// detach replaces what value shares with the original by copies. custom says that a marshaler encodes it.
func (c *copier) detach(value reflect.Value, path string, custom bool) {
	typ := value.Type()
	custom = custom || contentsOf(typ).marshaler
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		ref := reference{value.Pointer(), typ}
		if value.IsNil() || c.open[ref] {
			return
		}
		c.open[ref] = true
		defer delete(c.open, ref)
	}
	switch typ.Kind() {
	case reflect.Pointer:
		value.Set(c.copy(value.Elem(), path, custom).Addr().Convert(typ))
	case reflect.Interface:
		if !value.IsNil() {
			value.Set(c.copy(value.Elem(), path, custom))
		}
	case reflect.Map:
		copied := reflect.MakeMapWithSize(typ, value.Len())
		for key, element := range value.Seq2() {
			copied.SetMapIndex(key, c.copy(element, path, custom))
		}
		value.Set(copied)
	case reflect.Slice:
		value.Set(reflect.AppendSlice(reflect.MakeSlice(typ, 0, value.Len()), value))
		fallthrough
	case reflect.Array:
		if typ.Elem().Kind() == reflect.Uint8 {
			return
		}
		for i := range value.Len() {
			c.detach(value.Index(i), path, custom)
		}
	case reflect.Struct:
		for _, field := range contentsOf(typ).fields {
			c.detachField(field, value.Field(field.Index[0]), path, custom)
		}
	}
}

func (c *copier) detachField(field reflect.StructField, value reflect.Value, path string, custom bool) {
	if path != "" {
		path += "."
	}
	path += field.Name
	// The copy is ours to write, unexported fields included.
	value = reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem()
	switch {
	case c.err != nil:
	case isID(field) && !inJSON(field) && !custom:
		c.err = notInPayload(path)
	case isID(field) && value.IsZero():
		c.err = c.visit(path, value)
	case inJSON(field), custom && contentsOf(field.Type).id: // A marshaler can read any field.
		if promotesID(field) && value.IsNil() {
			c.allocateForID(value, path, custom)
		} else {
			c.detach(value, path, custom)
		}
	}
}

// allocateForID visits the fields behind a nil pointer, and keeps the struct if one of them is set.
func (c *copier) allocateForID(pointer reflect.Value, path string, custom bool) {
	ref := reference{typ: pointer.Type()}
	if c.open[ref] {
		return
	}
	c.open[ref] = true
	defer delete(c.open, ref)
	target := c.copy(reflect.Zero(pointer.Type().Elem()), path, custom)
	if !target.IsZero() {
		pointer.Set(target.Addr())
	}
}

// promotesID reports whether a field is an embedded pointer whose ID is a member of the enclosing object.
func promotesID(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if !field.Anonymous || name != "" || field.Type.Kind() != reflect.Pointer || field.Type.Elem().Kind() != reflect.Struct {
		return false
	}
	return slices.ContainsFunc(reflect.VisibleFields(field.Type.Elem()), isID)
}

func isID(field reflect.StructField) bool {
	return strings.EqualFold(strings.TrimSpace(field.Tag.Get("outbox")), "id")
}

func inJSON(field reflect.StructField) bool {
	return (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-"
}

// contents is what a type can hold, at any depth.
type contents struct {
	id, interfaces bool
	marshaler      bool // the type itself has one
	// opaque says that some part may have methods that encoding/json calls.
	opaque bool
	// fields are those of a struct that are an ID, or more than a number or a string.
	fields []reflect.StructField
}

func (c contents) mayHoldID() bool { return c.id || c.interfaces }

var knownContents sync.Map // from a reflect.Type to its contents

func contentsOf(typ reflect.Type) contents {
	if known, ok := knownContents.Load(typ); ok {
		return known.(contents)
	}
	found := contents{marshaler: hasMarshaler(typ)}
	found.search(typ, map[reflect.Type]bool{})
	if typ.Kind() == reflect.Struct {
		for i := range typ.NumField() {
			field := typ.Field(i)
			isScalar := field.Type.Kind() <= reflect.Complex128 || field.Type.Kind() == reflect.String
			if isID(field) || !isScalar {
				found.fields = append(found.fields, field)
			}
		}
	}
	knownContents.Store(typ, found)
	return found
}

func hasMarshaler(typ reflect.Type) bool {
	pointer := reflect.PointerTo(typ)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func (c *contents) search(typ reflect.Type, seen map[reflect.Type]bool) {
	if seen[typ] {
		return
	}
	seen[typ] = true
	hasIsZero := reflect.PointerTo(typ).Implements(reflect.TypeFor[interface{ IsZero() bool }]())
	c.opaque = c.opaque || hasIsZero || hasMarshaler(typ) || typ.Kind() == reflect.Interface
	switch typ.Kind() {
	case reflect.Interface:
		c.interfaces = true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		c.search(typ.Elem(), seen)
	case reflect.Struct:
		for i := range typ.NumField() {
			c.id = c.id || isID(typ.Field(i))
			c.search(typ.Field(i).Type, seen)
		}
	}
}
