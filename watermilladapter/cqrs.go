package watermilladapter

import (
	"encoding/json"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/outbox"
)

// EventMarshaler lets Watermill's cqrs processors read events as typed values. It matches them by their EventName.
type EventMarshaler struct {
	// Decode reads a payload into a pointer to an event. It defaults to [json.Unmarshal].
	Decode func(payload []byte, event any) error
	// GenerateName names a type that has no EventName method, such as a protobuf message.
	GenerateName func(event any) string
}

// Marshal encodes an [outbox.Event] as a forwarder would.
func (EventMarshaler) Marshal(value any) (*message.Message, error) {
	event, ok := value.(outbox.Event)
	if !ok {
		return nil, fmt.Errorf("%w: %T has no EventName method", outbox.ErrInvalidEvent, value)
	}
	m, err := outbox.NewMessage(event)
	if err != nil {
		return nil, err
	}
	return NewMessage(&m), nil
}

// Unmarshal decodes a message's payload into event.
func (e EventMarshaler) Unmarshal(msg *message.Message, event any) error {
	if e.Decode != nil {
		return e.Decode(msg.Payload, event)
	}
	return json.Unmarshal(msg.Payload, event)
}

// Name returns the name that a value has as an event.
func (e EventMarshaler) Name(value any) string {
	if event, ok := value.(outbox.Event); ok {
		return event.EventName()
	}
	if e.GenerateName != nil {
		return e.GenerateName(value)
	}
	return fmt.Sprintf("%T", value)
}

// NameFromMessage returns the name of the event that a message carries.
func (EventMarshaler) NameFromMessage(msg *message.Message) string {
	return msg.Metadata[outbox.MetadataEventType]
}
