package redis

import (
	"encoding"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
)

type marshalError struct{ error }

func (e marshalError) Unwrap() error { return e.error }

// marking marks a marshaller's errors, which Watermill returns just as it does the server's.
type marking struct{ redisstream.Marshaller }

func (m marking) Marshal(topic string, msg *message.Message) (map[string]any, error) {
	values, err := m.Marshaller.Marshal(topic, msg)
	if err != nil {
		return nil, marshalError{err}
	}
	for name, value := range values {
		switch value := value.(type) {
		case time.Time, *time.Time: // The client has its own format for these.
		case encoding.BinaryMarshaler:
			values = maps.Clone(values)
			values[name], err = value.MarshalBinary()
			if err != nil {
				return nil, marshalError{err}
			}
		}
	}
	return values, nil
}

// cannotMarshal also knows the client's refusal of a value's type, which is only a text.
func cannotMarshal(err error) bool {
	return err != nil && (errors.As(err, new(marshalError)) || strings.Contains(err.Error(), "redis: can't marshal"))
}
