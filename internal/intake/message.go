package intake

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// Untyped is the event type of a message that names none.
const Untyped = "(untyped)"

const (
	// idName is the metadata entry for an ID that no column holds.
	idName = "gormbox_id"
	// encodedName starts the name of a metadata entry that JSON cannot hold. The rest, and the value, are in base64.
	encodedName = "base64:"
)

// column is a field of a message that has a column, with the entry that it travels in.
type column struct {
	entry string
	field *string
	limit int
}

func columnsOf(m *outbox.Message) [5]column {
	return [...]column{
		{idName, &m.ID, 200}, // A replay adds a suffix.
		{outbox.MetadataEventType, &m.EventType, 255},
		{outbox.MetadataAggregateType, &m.Key.Type, textcheck.MaxKeyType},
		{outbox.MetadataAggregateID, &m.Key.ID, textcheck.MaxKeyID},
		{outbox.MetadataContentType, &m.ContentType, 255},
	}
}

// ToStored returns messages in a form that every database holds, whatever is in them. [FromStored] undoes it.
func ToStored(topic string, batch []*message.Message) []outbox.Message {
	stored := make([]outbox.Message, len(batch))
	for i, msg := range batch {
		stored[i] = toStored(topic, msg)
	}
	return stored
}

func toStored(topic string, msg *message.Message) outbox.Message {
	given := msg.Metadata
	m := outbox.Message{
		ID:          cmp.Or(msg.UUID, cloudEvent(given, "id")),
		Key:         outbox.Key{Type: given[outbox.MetadataAggregateType], ID: given[outbox.MetadataAggregateID]},
		EventType:   cmp.Or(given[outbox.MetadataEventType], cloudEvent(given, "type"), Untyped),
		Topic:       topic,
		ContentType: cmp.Or(given[outbox.MetadataContentType], given["content-type"], outbox.ContentTypeJSON),
		Payload:     msg.Payload,
		Metadata:    make(map[string]string, len(given)),
		OccurredAt:  time.Now(),
	}
	maps.Copy(m.Metadata, given)
	if source := cloudEvent(given, "source"); msg.UUID == "" && m.ID != "" && source != "" {
		m.ID = source + " " + m.ID // A CloudEvent's ID is unique only for its source.
	}
	if strings.TrimSpace(m.ID) == "" {
		m.ID = uuid.Must(uuid.NewV7()).String()
		m.Metadata[faultName] = cmp.Or(given[faultName], "the message has no ID, so it cannot be told from a duplicate")
	}
	if m.Payload == nil {
		m.Payload = []byte{}
	}
	if at, err := time.Parse(time.RFC3339Nano, given[outbox.MetadataOccurredAt]); err == nil && at.Year() > 1000 && at.Year() < 9999 {
		m.OccurredAt = at
		delete(m.Metadata, outbox.MetadataOccurredAt)
	}
	for _, c := range columnsOf(&m) {
		delete(m.Metadata, c.entry)
		if fitted := textcheck.Fit(*c.field, c.limit); fitted != *c.field {
			m.Metadata[c.entry], *c.field = *c.field, fitted
		}
	}
	m.Metadata = encodeEntries(m.Metadata)
	return m
}

// cloudEvent returns an attribute of a CloudEvent in binary mode, under the prefix of any broker.
func cloudEvent(metadata message.Metadata, attribute string) string {
	return cmp.Or(metadata["ce_"+attribute], metadata["ce-"+attribute], metadata["cloudEvents_"+attribute], metadata["cloudEvents:"+attribute])
}

func encodeEntries(metadata map[string]string) map[string]string {
	if len(metadata) == 0 {
		return nil
	}
	encoded, encode := make(map[string]string, len(metadata)), base64.StdEncoding.EncodeToString
	for name, value := range metadata {
		if !utf8.ValidString(name) || !utf8.ValidString(value) || strings.HasPrefix(name, encodedName) {
			name, value = encodedName+encode([]byte(name)), encode([]byte(value))
		}
		encoded[name] = value
	}
	return encoded
}

// FromStored returns a message as it was sent, or the reason why it must become a dead letter.
func FromStored(m outbox.Message) (outbox.Message, error) {
	stored := m.Metadata
	m.Metadata = make(map[string]string, len(stored))
	for name, value := range stored {
		if encoded, isEncoded := strings.CutPrefix(name, encodedName); isEncoded {
			rawName, nameErr := base64.StdEncoding.DecodeString(encoded)
			rawValue, valueErr := base64.StdEncoding.DecodeString(value)
			if nameErr == nil && valueErr == nil {
				name, value = string(rawName), string(rawValue)
			}
		}
		m.Metadata[name] = value
	}
	for _, c := range columnsOf(&m) {
		*c.field = cmp.Or(m.Metadata[c.entry], *c.field)
		delete(m.Metadata, c.entry)
	}
	if fault := m.Metadata[faultName]; fault != "" {
		return m, errors.New(fault)
	}
	return m, nil
}
