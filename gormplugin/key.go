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
)

// primaryKey returns the values of the entity's primary key, or nil if that is not set.
func (e *entity) primaryKey(ctx context.Context) []any {
	if e.row != nil {
		return e.row.primaryKey(ctx)
	}
	if e.value.Type() != e.schema.ModelType {
		return nil
	}
	values, set := make([]any, len(e.schema.PrimaryFields)), false
	for i, field := range e.schema.PrimaryFields {
		var zero bool
		values[i], zero = field.ValueOf(ctx, e.value)
		set = set || !zero
	}
	if !set {
		return nil
	}
	return values
}

var keyEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

// id returns the primary key as text, or "". The parts of a composite key are joined by commas.
func (e *entity) id(ctx context.Context) string {
	values := e.primaryKey(ctx)
	if len(values) == 1 {
		return keyText(values[0])
	}
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = keyEscaper.Replace(keyText(value))
	}
	return strings.Join(parts, ",")
}

// keyText never uses a String method, which need not tell two keys apart.
func keyText(key any) string {
	switch value := indirect(reflect.ValueOf(key)); {
	case !value.IsValid():
		return ""
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	case value.Kind() == reflect.String:
		return value.String()
	default:
		key = copyOf(value).Addr().Interface()
	}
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
	value := reflect.ValueOf(key).Elem()
	if kind := value.Kind(); (kind == reflect.Slice || kind == reflect.Array) && value.Type().Elem().Kind() == reflect.Uint8 {
		return hex.EncodeToString(value.Bytes())
	}
	return fmt.Sprintf("%#v", value.Interface())
}
