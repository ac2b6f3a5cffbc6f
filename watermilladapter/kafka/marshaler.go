package kafka

import (
	"encoding/json"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/outbox"
)

// keyed sends an aggregate's events to one partition.
type keyed struct{ kafka.Marshaler }

type marshalError struct{ error }

func (e marshalError) Unwrap() error { return e.error }

func (k keyed) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	record, err := k.Marshaler.Marshal(topic, msg)
	if err != nil {
		return nil, marshalError{err}
	}
	if id := msg.Metadata[outbox.MetadataAggregateID]; record.Key == nil && (id != "" || msg.Metadata[outbox.MetadataAggregateType] != "") {
		record.Key = sarama.StringEncoder(id)
	}
	if value, ok := record.Value.(sarama.ByteEncoder); ok && value == nil { // It would be a tombstone.
		record.Value = sarama.ByteEncoder{}
	}
	// The client would return an encoder's error just as it does the broker's.
	for _, part := range []*sarama.Encoder{&record.Key, &record.Value} {
		switch (*part).(type) {
		case nil, sarama.ByteEncoder, sarama.StringEncoder:
		default:
			encoded, err := (*part).Encode()
			if err != nil {
				return nil, marshalError{err}
			}
			*part = sarama.ByteEncoder(encoded)
		}
	}
	return record, nil
}

// DebeziumMetadata names the header in which Debezium sends the user's metadata and the trace context, as JSON.
const DebeziumMetadata = "outbox_metadata"

// Unmarshaler is Watermill's default, but unpacks [DebeziumMetadata].
// With it, a subscriber gets the same metadata from Debezium as from a forwarder.
type Unmarshaler struct{}

// Unmarshal implements [kafka.Unmarshaler].
func (Unmarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	msg, err := kafka.DefaultMarshaler{}.Unmarshal(record)
	if err != nil {
		return nil, err
	}
	var entries map[string]string
	// An error would stop the partition, so a header that cannot be read stays as it is.
	if packed := msg.Metadata[DebeziumMetadata]; packed == "" || json.Unmarshal([]byte(packed), &entries) == nil {
		delete(msg.Metadata, DebeziumMetadata)
	}
	for name, value := range entries {
		if _, standard := msg.Metadata[name]; !standard {
			msg.Metadata[name] = value
		}
	}
	return msg, nil
}
