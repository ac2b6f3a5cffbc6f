package watermilladapter

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
)

var publishingType = reflect.TypeFor[interface {
	Publish(topic string, messages ...*message.Message) error
}]()

// safeguard returns a publisher whose nil is a confirmation. It refuses one that is or holds an unsafe one of Watermill's.
func safeguard(publisher message.Publisher) (message.Publisher, error) {
	if channel, ok := publisher.(*gochannel.GoChannel); ok {
		return NewGoChannelPublisher(channel)
	}
	return publisher, inspect(reflect.ValueOf(publisher), nil)
}

// inspect searches decorators and routes. enclosing has the values that it is inside of, as publishers can form a cycle.
func inspect(value reflect.Value, enclosing []reflect.Value) error {
	value = indirect(value)
	if !value.IsValid() || isOurs(value.Type()) || slices.ContainsFunc(enclosing, func(outer reflect.Value) bool { return same(outer, value) }) {
		return nil
	}
	if publishes(value.Type()) {
		if err := refuseStock(value); err != nil {
			return err
		}
	}
	for _, part := range partsOf(value) {
		if err := inspect(part, append(enclosing, value)); err != nil {
			return err
		}
	}
	return nil
}

func isOurs(t reflect.Type) bool {
	return strings.HasPrefix(t.PkgPath(), ownPackage+"/") || t == reflect.TypeFor[goChannelPublisher]()
}

// partsOf returns the fields or elements that can be or hold a publisher.
func partsOf(value reflect.Value) (parts []reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range value.Fields() {
			if canHoldPublisher(field.Type(), nil) {
				parts = append(parts, field)
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range value.Seq2() {
			parts = append(parts, element)
		}
	}
	return parts
}

// canHoldPublisher does not follow a field that points to something else: that may be all of the application.
func canHoldPublisher(t reflect.Type, enclosing []reflect.Type) bool {
	if slices.Contains(enclosing, t) {
		return false
	}
	if publishes(t) {
		return true
	}
	enclosing = append(enclosing, t)
	switch t.Kind() {
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(field reflect.StructField) bool { return canHoldPublisher(field.Type, enclosing) })
	case reflect.Slice, reflect.Array, reflect.Map:
		element := t.Elem()
		if element.Kind() == reflect.Pointer {
			element = element.Elem()
		}
		return canHoldPublisher(element, enclosing)
	}
	return false
}

func publishes(t reflect.Type) bool {
	return t.Implements(publishingType) || reflect.PointerTo(t).Implements(publishingType)
}

// same reports two values that are one in memory.
func same(a, b reflect.Value) bool {
	switch {
	case a.Type() != b.Type():
		return false
	case a.Kind() == reflect.Map, a.Kind() == reflect.Slice:
		return a.Pointer() == b.Pointer()
	}
	return a.CanAddr() && b.CanAddr() && a.UnsafeAddr() == b.UnsafeAddr()
}
