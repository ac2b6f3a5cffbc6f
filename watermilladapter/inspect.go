package watermilladapter

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// publishFunc is a publisher's Publish.
type publishFunc func(topic string, messages ...*message.Message) error

var publishingType = reflect.TypeFor[interface {
	Publish(topic string, messages ...*message.Message) error
}]()

// safeguard refuses a publisher that is or holds an unsafe one of Watermill's. Otherwise it returns the way to call it.
func safeguard(publisher message.Publisher) (publishFunc, error) {
	var found inspection
	if err := found.visit(reflect.ValueOf(publisher), func(string) bool { return true }); err != nil {
		return nil, err
	}
	publish := publisher.Publish
	for _, channel := range found.channels {
		publish = channel.guard(publish)
	}
	return publish, nil
}

// inspection searches decorators and routes for the publishers inside.
type inspection struct {
	channels []channel
	// enclosing has the values that the search is inside of, as publishers can form a cycle.
	enclosing []reflect.Value
}

// visit looks at a publisher or a collection of them. takes tells the topics that can reach it.
func (in *inspection) visit(value reflect.Value, takes func(topic string) bool) error {
	value = indirect(value)
	if !value.IsValid() || slices.ContainsFunc(in.enclosing, func(outer reflect.Value) bool { return same(outer, value) }) {
		return nil
	}
	in.enclosing = append(in.enclosing, value)
	defer func() { in.enclosing = in.enclosing[:len(in.enclosing)-1] }()

	switch path := value.Type().PkgPath(); {
	case strings.HasPrefix(path, ownPackage+"/"):
		return nil
	case value.Type() == reflect.TypeFor[RoutingPublisher]() && value.CanAddr():
		return in.visitRoutes((*RoutingPublisher)(value.Addr().UnsafePointer()), takes) // A decorator's field may be unexported.
	}
	if err := refuseStock(value); err != nil {
		return err
	}
	if value.Type().PkgPath() == watermillModules+channelPackage {
		in.channels = append(in.channels, channel{value, takes})
	}
	for _, inner := range innerPublishers(value) {
		if err := in.visit(inner, takes); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) visitRoutes(router *RoutingPublisher, takes func(topic string) bool) error {
	for route, publisher := range router.routes {
		err := in.visit(reflect.ValueOf(publisher), func(topic string) bool { return takes(topic) && router.routeOf(topic) == route })
		if err != nil {
			return err
		}
	}
	return nil
}

// innerPublishers returns the fields or elements that are publishers, or collections of them.
func innerPublishers(value reflect.Value) (inner []reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range value.Fields() {
			inner = append(inner, field)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range value.Seq2() {
			inner = append(inner, element)
		}
	}
	return slices.DeleteFunc(inner, func(v reflect.Value) bool {
		t := v.Type()
		if kind := t.Kind(); !publishes(t) && (kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map) {
			t = t.Elem()
		}
		return !publishes(t)
	})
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
