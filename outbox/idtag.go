package outbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// idField is a field tagged `outbox:"id"`.
type idField struct {
	reflect.StructField
	name   string // in JSON
	quoted bool
}

var idFields sync.Map // from an event's type to its []idField

func idFieldsOf(event reflect.Type) []idField {
	if cached, ok := idFields.Load(event); ok {
		return cached.([]idField)
	}
	var fields []idField
	for _, field := range reflect.VisibleFields(event) {
		if !strings.EqualFold(strings.TrimSpace(field.Tag.Get("outbox")), "id") {
			continue
		}
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		kind := field.Type
		if kind.Kind() == reflect.Pointer {
			kind = kind.Elem()
		}
		number := reflect.Zero(kind).CanInt() || reflect.Zero(kind).CanUint()
		quoted := !number || slices.Contains(strings.Split(options, ","), "string")
		fields = append(fields, idField{field, cmp.Or(name, field.Name), quoted})
	}
	idFields.Store(event, fields)
	return fields
}

// idPatch returns a function that puts a key into the payload's empty ID fields, or nil if there are none.
func idPatch(event reflect.Value, payload []byte) (func(id string) ([]byte, error), error) {
	if event.Kind() != reflect.Struct {
		return nil, nil
	}
	var empty []idField
	for _, field := range idFieldsOf(event.Type()) {
		if !field.IsExported() || field.Tag.Get("json") == "-" {
			return nil, fmt.Errorf(`the field %s is tagged outbox:"id" but is not part of the JSON`, field.Name)
		}
		value, err := event.FieldByIndexErr(field.Index)
		if err != nil || value.IsZero() {
			empty = append(empty, field)
		}
	}
	if len(empty) == 0 {
		return nil, nil
	}
	return func(id string) (patched []byte, err error) {
		patched = payload
		for _, field := range empty {
			patched, err = field.set(patched, id)
			if err != nil {
				return nil, fmt.Errorf("%w: the key %q does not fit the field %s: %w", ErrInvalidEvent, id, field.Name, err)
			}
		}
		return patched, nil
	}, nil
}

// set replaces or adds the field's member in a JSON object, and leaves every other byte as it is.
func (f idField) set(object []byte, id string) ([]byte, error) {
	value := []byte(id)
	if f.quoted {
		value, _ = json.Marshal(id) // Strings always marshal.
	} else if err := json.Unmarshal(value, reflect.New(f.Type).Interface()); err != nil {
		return nil, err
	}
	members := gjson.ParseBytes(object)
	if !members.IsObject() {
		return nil, errors.New("the payload is not a JSON object")
	}
	separator := ""
	for name, old := range members.ForEach {
		if name.Str == f.name {
			return slices.Concat(object[:old.Index], value, object[old.Index+len(old.Raw):]), nil
		}
		separator = ","
	}
	name, _ := json.Marshal(f.name)
	return slices.Concat(object[:len(object)-1], []byte(separator), name, []byte(":"), value, []byte("}")), nil
}
