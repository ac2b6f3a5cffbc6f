package inbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

// newEvent returns an E that its methods can be called on, and a pointer to its value.
func newEvent[E outbox.Event]() (event *E, target any) {
	event = new(E)
	if t := reflect.TypeFor[E](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(event).Elem().Set(reflect.New(t.Elem()))
		return event, *event
	}
	return event, event
}

// namesOf returns the event types that a handler for E gets, or the reason why it can get none.
func namesOf[E outbox.Event](further []string) ([]string, error) {
	if reflect.TypeFor[E]().Kind() == reflect.Interface {
		return nil, errors.New("it needs a concrete type; use outbox.Raw for all of a topic's events")
	}
	event, target := newEvent[E]()
	_, isRaw := target.(*outbox.Raw)
	_, encodes := target.(outbox.Encoder)
	_, decodes := target.(outbox.Decoder)
	names := slices.Clone(further)
	if !isRaw {
		names = append(names, (*event).EventName())
	}
	switch {
	case isRaw && len(names) == 0:
		return []string{anyType}, nil
	case slices.Contains(names, ""):
		return nil, errors.New("an event name is empty; EventName must not depend on the event's fields")
	case encodes && !decodes && !isRaw:
		return nil, errors.New("the type has MarshalEvent, so it needs UnmarshalEvent too")
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func decode[E outbox.Event](m *outbox.Message) (_ E, err error) {
	event, target := newEvent[E]()
	switch target := target.(type) {
	case *outbox.Raw:
		*target = outbox.Raw{Name: m.EventType, ContentType: m.ContentType, Payload: m.Payload}
	case outbox.Decoder:
		err = target.UnmarshalEvent(m.Payload, m.ContentType)
	default:
		err = withoutPayload(json.Unmarshal(m.Payload, target))
	}
	return *event, err
}

// withoutPayload rewords an error of the JSON decoder, which can quote what it has read.
func withoutPayload(err error) error {
	var (
		syntax    *json.SyntaxError
		wrongType *json.UnmarshalTypeError
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &syntax):
		return fmt.Errorf("it is not JSON, at byte %d", syntax.Offset)
	case errors.As(err, &wrongType):
		kind, _, _ := strings.Cut(wrongType.Value, " ")
		return fmt.Errorf("the JSON %s at byte %d does not fit the type %v of the field %q", kind, wrongType.Offset, wrongType.Type, wrongType.Field)
	}
	return fmt.Errorf("a field's type refused its JSON value, with a %T", err)
}
