// Package protobuf makes events of protocol buffers.
package protobuf

import (
	"google.golang.org/protobuf/proto"

	"github.com/gormbox/gormbox/outbox"
)

// ContentType is the content type of the events.
const ContentType = "application/protobuf"

// Event returns an event with the message's full name, such as shop.v1.OrderPaid, and its wire form.
func Event(message proto.Message) outbox.Event { return event{message} }

type event struct{ message proto.Message }

func (e event) EventName() string { return string(proto.MessageName(e.message)) }

func (e event) MarshalEvent() (payload []byte, contentType string, err error) {
	payload, err = proto.Marshal(e.message)
	return payload, ContentType, err
}

// Of is the event for a message of type M, a pointer. A consumer's handler takes one to get such messages.
type Of[M proto.Message] struct{ Message M }

// EventName implements [outbox.Event].
func (o Of[M]) EventName() string { return Event(o.Message).EventName() }

// MarshalEvent implements [outbox.Encoder].
func (o Of[M]) MarshalEvent() (payload []byte, contentType string, err error) {
	return event{o.Message}.MarshalEvent()
}

// UnmarshalEvent implements [outbox.Decoder].
func (o *Of[M]) UnmarshalEvent(payload []byte, _ string) error {
	o.Message = o.Message.ProtoReflect().New().Interface().(M)
	return proto.Unmarshal(payload, o.Message)
}
