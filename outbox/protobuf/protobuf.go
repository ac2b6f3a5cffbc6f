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
