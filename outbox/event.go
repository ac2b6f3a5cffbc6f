package outbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/gormbox/gormbox/internal/journal"
)

// Event is something that happened. Its payload is its JSON, unless it is an [Encoder].
//
// A field tagged `outbox:"id"` that is left zero gets the entity's primary key, once the database has assigned it.
type Event interface {
	EventName() string
}

// Encoder is an event that makes its own payload.
type Encoder interface {
	Event
	MarshalEvent() (payload []byte, contentType string, err error)
}

// Decoder is a pointer to an event that reads its own payload, for a consumer. Other events are read as JSON.
type Decoder interface {
	UnmarshalEvent(payload []byte, contentType string) error
}

// Raw is an event whose payload is ready.
type Raw struct {
	Name string
	// ContentType defaults to application/octet-stream.
	ContentType string
	Payload     []byte
}

// EventName implements [Event].
func (r Raw) EventName() string { return r.Name }

// MarshalEvent implements [Encoder].
func (r Raw) MarshalEvent() (payload []byte, contentType string, err error) {
	return r.Payload, r.ContentType, nil
}

// Option changes how one event is delivered.
type Option func(*Message)

// Aggregate sets the event's key, in place of the entity's own.
func Aggregate(aggregateType, id string) Option {
	return func(m *Message) { m.Key = Key{aggregateType, id} }
}

// Topic sets the event's topic. Consumers see order only within one topic.
func Topic(topic string) Option { return func(m *Message) { m.Topic = topic } }

// Metadata adds an entry to the event's metadata.
func Metadata(name, value string) Option {
	return func(m *Message) {
		if m.Metadata == nil {
			m.Metadata = map[string]string{}
		}
		m.Metadata[name] = value
	}
}

// Delay holds the event back for so long after its write, by the database's clock. It then has no order.
func Delay(delay time.Duration) Option { return func(m *Message) { m.Delay = delay } }

// Unordered lets the event neither wait for the others of its key nor hold them up.
func Unordered() Option { return func(m *Message) { m.Unordered = true } }

// NewMessage encodes an event that belongs to no entity. A field tagged `outbox:"id"` gets the ID of its [Aggregate].
func NewMessage(event Event, options ...Option) (Message, error) {
	e := newEntry(event, options)
	if e.Err == nil && e.WithID != nil && e.Message.Key.ID != "" {
		e.Message.Payload, e.Err = e.WithID(e.Message.Key.ID)
	}
	return e.Message, e.Err
}

func newEntry(event Event, options []Option) *journal.Entry[Message] {
	e := &journal.Entry[Message]{Message: Message{ID: uuid.Must(uuid.NewV7()).String(), OccurredAt: time.Now()}}
	for _, option := range options {
		option(&e.Message)
	}
	if err := encode(event, e); err != nil {
		e.Err = fmt.Errorf("%w %T: %w", ErrInvalidEvent, event, err)
	}
	return e
}

func encode(event Event, e *journal.Entry[Message]) (err error) {
	value := reflect.Indirect(reflect.ValueOf(event))
	if !value.IsValid() {
		return errors.New("it is nil")
	}
	m := &e.Message
	m.EventType = event.EventName()
	m.Payload, m.ContentType, err = marshal(event)
	if err != nil {
		return err
	}
	_, isEncoder := event.(Encoder)
	e.WithID, err = idPatch(value, isEncoder, m.Payload)
	return err
}

func marshal(event any) (payload []byte, contentType string, err error) {
	if encoder, ok := event.(Encoder); ok {
		payload, contentType, err = encoder.MarshalEvent()
		return bytes.Clone(payload), cmp.Or(contentType, "application/octet-stream"), err
	}
	payload, err = json.Marshal(event)
	return payload, ContentTypeJSON, err
}
