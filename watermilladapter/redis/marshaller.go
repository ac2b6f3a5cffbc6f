package redis

import (
	"encoding"
	"maps"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
)

// marshal also encodes the values that the client would, whose errors it returns just as it does the server's.
func marshal(marshaller redisstream.Marshaller, topic string, msg *message.Message) (map[string]any, error) {
	values, err := marshaller.Marshal(topic, msg)
	if err != nil {
		return nil, err
	}
	for name, value := range values {
		switch value := value.(type) {
		case time.Time, *time.Time: // The client has its own format for these.
		case encoding.BinaryMarshaler:
			values = maps.Clone(values)
			values[name], err = value.MarshalBinary()
			if err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// cannotMarshal reports the client's refusal of a value's type, which is only a text.
func cannotMarshal(err error) bool { return strings.Contains(err.Error(), "redis: can't marshal") }
