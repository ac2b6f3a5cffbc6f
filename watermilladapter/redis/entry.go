package redis

import (
	"encoding/json"
	"fmt"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
)

const payloadField = "payload"

// parseEntry reads an entry as a script returns it: the ID, and a list of names and values.
func parseEntry(reply []any) redis.XMessage {
	fields := reply[1].([]any)
	entry := redis.XMessage{ID: reply[0].(string), Values: make(map[string]any, len(fields)/2)}
	for i := 0; i < len(fields); i += 2 {
		entry.Values[fields[i].(string)] = fields[i+1]
	}
	return entry
}

// messageID identifies an entry among those of all streams.
func messageID(stream string, entry redis.XMessage) string { return stream + "/" + entry.ID }

// unmarshal turns an entry into a message. Without an unmarshaller, it reads Watermill's format and entries of any other.
func unmarshal(unmarshaller redisstream.Unmarshaller, stream string, entry redis.XMessage) (*message.Message, error) {
	if unmarshaller == nil {
		if entry.Values[redisstream.UUIDHeaderKey] == nil {
			return foreign(stream, entry), nil
		}
		unmarshaller = redisstream.DefaultMarshallerUnmarshaller{}
	}
	msg, err := unmarshaller.Unmarshal(entry.Values)
	if err != nil { // Its text may quote the payload.
		return nil, fmt.Errorf("the entry %s of the stream %q is not in the format of %T", entry.ID, stream, unmarshaller)
	}
	return msg, nil
}

// foreign reads an entry that Watermill did not write. Its fields are the metadata, except the payload's.
func foreign(stream string, entry redis.XMessage) *message.Message {
	msg := message.NewMessage(messageID(stream, entry), payloadOf(entry))
	for name, value := range entry.Values {
		if name != payloadField {
			msg.Metadata[name] = value.(string)
		}
	}
	return msg
}

// payloadOf returns an entry's payload field, or else all its fields as a JSON object.
func payloadOf(entry redis.XMessage) []byte {
	payload, ok := entry.Values[payloadField].(string)
	if ok {
		return []byte(payload)
	}
	object, _ := json.Marshal(entry.Values) // They are all strings.
	return object
}
