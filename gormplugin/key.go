package gormplugin

import (
	"context"
	"database/sql/driver"
	"encoding"
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/journal"
)

// primaryKey returns the values of the entity's primary key, or nil if that is not set.
func (e *entity) primaryKey(ctx context.Context) []any {
	switch {
	case e.key != nil:
		return e.key
	case e.row != nil:
		return e.row.primaryKey(ctx)
	}
	return e.ownKey(ctx)
}

// ownKey is like primaryKey, but looks only at the entity's own struct.
func (e *entity) ownKey(ctx context.Context) []any {
	if e.value.Type() != e.schema.ModelType {
		return nil
	}
	values, set := make([]any, len(e.schema.PrimaryFields)), false
	for i, field := range e.schema.PrimaryFields {
		readCtx := journal.PluginRead
		if field.Serializer != nil { // Only a serializer uses the context.
			readCtx = ctx
		}
		var zero bool
		values[i], zero = field.ValueOf(readCtx, e.value)
		set = set || !zero
	}
	if !set {
		return nil
	}
	return values
}

var keyEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

// noID is the id of an entity whose primary key is not set.
const noID = ""

// id returns the primary key as text, or noID.
func (e *entity) id(ctx context.Context) string { return joinKey(e.primaryKey(ctx)) }

// idSet is a set of primary keys, as text.
type idSet map[string]bool

// idsOf returns the ids of the entities, which may include noID.
func idsOf(ctx context.Context, entities []*entity) idSet {
	ids := make(idSet, len(entities))
	for _, e := range entities {
		ids[e.id(ctx)] = true
	}
	return ids
}

// joinKey returns the values of a key as one text. The parts of a composite key are escaped, and joined by commas.
func joinKey(values []any) string {
	if len(values) == 1 {
		return keyText(values[0])
	}
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = keyEscaper.Replace(keyText(value))
	}
	return strings.Join(parts, ",")
}

// keyText returns one value of a key as text. It never uses a String method, which need not tell two keys apart.
func keyText(key any) string {
	value := indirect(reflect.ValueOf(key))
	switch {
	case !value.IsValid():
		return ""
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	case value.Kind() == reflect.String:
		return value.String()
	}
	value = copyOf(value)
	key = value.Addr().Interface() // A pointer has the methods of both kinds of receiver.
	if instant, ok := key.(*time.Time); ok {
		return instant.UTC().Format(time.RFC3339Nano)
	}
	if marshaler, ok := key.(encoding.TextMarshaler); ok {
		if text, err := marshaler.MarshalText(); err == nil {
			return string(text)
		}
	}
	if valuer, ok := key.(driver.Valuer); ok {
		if stored, err := valuer.Value(); err == nil {
			return keyText(stored)
		}
	}
	isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Array
	if isList && value.Type().Elem().Kind() == reflect.Uint8 {
		return hex.EncodeToString(value.Bytes())
	}
	return fmt.Sprintf("%#v", value.Interface())
}
