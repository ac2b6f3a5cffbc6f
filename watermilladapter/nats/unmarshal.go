package nats

import (
	"cmp"
	"fmt"
	"strings"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/intake"
)

// unmarshal turns a record into a message for the store, whatever is in it.
func unmarshal(unmarshaler stock.Unmarshaler, stream string, r record) *message.Message {
	msg, err := unmarshaler.Unmarshal(r.Msg)
	if err != nil { // Its text may quote the payload.
		msg = intake.Unreadable(r.Data, fmt.Sprintf("message %d of the stream %q is not in the format of %T", r.sequence, stream, unmarshaler))
		msg.UUID = fmt.Sprintf("%s/%d/%d", stream, r.sequence, r.time.UnixNano()) // A second delivery makes no second dead letter.
	}
	msg.UUID = cmp.Or(msg.UUID, r.Header.Get(nats.MsgIdHdr))
	return msg
}

// anyHeaders is Watermill's default unmarshaler, but joins the values of a repeated header, which that refuses.
type anyHeaders struct{}

func (anyHeaders) Unmarshal(received *nats.Msg) (*message.Message, error) {
	for name, values := range received.Header {
		if len(values) > 1 {
			received.Header.Set(name, strings.Join(values, ", "))
		}
	}
	return (&stock.NATSMarshaler{}).Unmarshal(received)
}
