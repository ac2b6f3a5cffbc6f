package gormplugin_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

// wrapped is the mode in which another plugin stands between GORM and gormbox, with many frames of its own.
const wrapped = "wrapped by another plugin"

const wrapperFrames = 40

func under(frames int, call func()) {
	if frames == 0 {
		call()
		return
	}
	under(frames-1, call)
}

func wrapEverything(t *testing.T, db *gorm.DB) {
	for _, model := range append([]any{&purchaseRow{}}, models...) {
		stmt := &gorm.Statement{DB: db}
		require.NoError(t, stmt.Parse(model))
		for _, field := range stmt.Schema.Fields {
			valueOf, set := field.ValueOf, field.Set
			field.ValueOf = func(ctx context.Context, entity reflect.Value) (value any, zero bool) {
				under(wrapperFrames, func() { value, zero = valueOf(ctx, entity) })
				return value, zero
			}
			field.Set = func(ctx context.Context, entity reflect.Value, value any) (err error) {
				under(wrapperFrames, func() { err = set(ctx, entity, value) })
				return err
			}
		}
	}
	type chain interface {
		Get(string) func(*gorm.DB)
		Replace(string, func(*gorm.DB)) error
	}
	for _, callbacks := range []chain{db.Callback().Create(), db.Callback().Update(), db.Callback().Delete()} {
		for _, name := range []string{"gormbox:start", "gormbox:before_write"} {
			callback := callbacks.Get(name)
			require.NoError(t, callbacks.Replace(name, func(db *gorm.DB) { under(wrapperFrames, func() { callback(db) }) }))
		}
	}
}
