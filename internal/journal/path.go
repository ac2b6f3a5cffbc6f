package journal

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Path leads from a struct to one of its logs, by the indexes of fields.
type Path []int

var pathsByType sync.Map // from a type to its []Path

// Paths returns the ways to the logs of a struct type, shortest first. It looks into the structs that GORM
// writes as part of the same row: embedded and serialized ones.
func Paths[M any](t reflect.Type) []Path {
	if cached, ok := pathsByType.Load(t); ok {
		return cached.([]Path)
	}
	paths := search(t, reflect.TypeFor[Log[M]](), nil)
	slices.SortStableFunc(paths, func(a, b Path) int { return len(a) - len(b) })
	pathsByType.Store(t, paths)
	return paths
}

func search(t, log reflect.Type, enclosing []reflect.Type) (paths []Path) {
	if t == log {
		return []Path{nil}
	}
	if t.Kind() != reflect.Struct || slices.Contains(enclosing, t) {
		return nil
	}
	for i := range t.NumField() {
		field := t.Field(i)
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if !inSameRow(field) && !isRecorder(inner, log) {
			continue
		}
		for _, rest := range search(inner, log, append(enclosing, t)) {
			paths = append(paths, append(Path{i}, rest...))
		}
	}
	return paths
}

func inSameRow(field reflect.StructField) bool {
	for setting := range strings.SplitSeq(strings.ToLower(field.Tag.Get("gorm")), ";") {
		name, _, _ := strings.Cut(strings.TrimSpace(setting), ":")
		if name == "embedded" || name == "serializer" {
			return true
		}
	}
	return field.Anonymous
}

func isRecorder(t, log reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(t.NumField()-1).Type == log
}

// LogAt returns a log of an addressable struct, or nil if the path leads through a nil pointer.
func LogAt[M any](value reflect.Value, path Path) *Log[M] {
	field, err := value.FieldByIndexErr(path)
	if err != nil {
		return nil
	}
	return (*Log[M])(field.Addr().UnsafePointer()) // The field is unexported.
}

// Owners returns the structs around a log that [LogAt] has found, from value inwards.
func Owners(value reflect.Value, path Path) []reflect.Value {
	owners := []reflect.Value{value}
	for _, i := range path[:max(0, len(path)-2)] { // The last two steps are the recorder and its log.
		value = reflect.Indirect(value.Field(i))
		owners = append(owners, reflect.NewAt(value.Type(), value.Addr().UnsafePointer()).Elem())
	}
	return owners
}

// OwnerAs returns the outermost of the [Owners] that is a T.
func OwnerAs[T any](value reflect.Value, path Path) (owner T, found bool) {
	for _, candidate := range Owners(value, path) {
		owner, found = candidate.Addr().Interface().(T)
		if found {
			break
		}
	}
	return owner, found
}
