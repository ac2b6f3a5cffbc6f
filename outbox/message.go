package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Key names an aggregate. Events with the same key are delivered in order; the zero Key has no order.
type Key struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Message is an encoded event, as it is stored and published.
type Message struct {
	// ID is a UUID that stays the same on every delivery. The store makes one if it is empty.
	ID string
	// Key is the aggregate that the event belongs to.
	Key Key
	// EventType is the event's name.
	EventType string
	// Topic defaults to the key's type, or to the event type where there is no key.
	Topic string
	// ContentType defaults to [ContentTypeJSON].
	ContentType string
	// Payload arrives byte for byte.
	Payload []byte
	// Metadata holds the user's own entries and the trace context.
	Metadata map[string]string
	// OccurredAt defaults to the time of the write.
	OccurredAt time.Time
	// Delay holds the event back, by the database's clock. A delayed event has no order.
	Delay time.Duration
	// Unordered lets the event neither wait for its key nor hold it.
	Unordered bool
}

// ContentTypeJSON is the default content type.
const ContentTypeJSON = "application/json"

// The metadata names that every published message carries. Users' entries cannot have these names.
const (
	MetadataEventType     = "event_type"
	MetadataAggregateType = "aggregate_type"
	MetadataAggregateID   = "aggregate_id"
	MetadataOccurredAt    = "occurred_at"
	MetadataContentType   = "content_type"
	// MetadataReplayID is present on a replay only. It takes the ID's place in a broker's deduplication.
	MetadataReplayID = "replay_id"
)

var reservedMetadata = []string{
	MetadataEventType, MetadataAggregateType, MetadataAggregateID, MetadataOccurredAt, MetadataContentType,
	MetadataReplayID, "_watermill_message_uuid",
}

// Limits bounds the size of a message, in bytes. Zero fields take the defaults.
type Limits struct {
	// Payload defaults to 8 MiB.
	Payload int
	// Key bounds the aggregate ID. It defaults to 512, the most that the tables hold.
	Key int
	// Metadata bounds all names and values together. It defaults to 64 KiB.
	Metadata int
}

const (
	defaultPayloadLimit  = 8 << 20
	defaultMetadataLimit = 64 << 10
	maxKeyID             = 512
	maxKeyType           = 128
	maxName              = 255
)

// Validate reports a limit that the tables cannot honour.
func (l Limits) Validate() error {
	if l.Payload < 0 || l.Key < 0 || l.Metadata < 0 {
		return fmt.Errorf("outbox: Limits must not be negative: %+v", l)
	}
	if l.Key > maxKeyID {
		return fmt.Errorf("outbox: Limits.Key is %d, but the tables hold at most %d bytes", l.Key, maxKeyID)
	}
	return nil
}

// Validate returns an [ErrInvalidEvent] that names the cause if m cannot be stored and delivered as it is.
func (m *Message) Validate(limits Limits) error {
	if strings.TrimSpace(m.EventType) == "" {
		return fmt.Errorf("%w: the event name is empty", ErrInvalidEvent)
	}
	err := cmp.Or(
		checkText("the event name", m.EventType, maxName),
		checkText("the aggregate type", m.Key.Type, maxKeyType),
		checkText("the aggregate ID", m.Key.ID, cmp.Or(limits.Key, maxKeyID)),
		checkText("the topic", m.Topic, maxName),
		checkText("the content type", m.ContentType, maxName),
		checkSize("the payload", len(m.Payload), cmp.Or(limits.Payload, defaultPayloadLimit)),
		checkMetadata(m.Metadata, cmp.Or(limits.Metadata, defaultMetadataLimit)),
	)
	if err != nil {
		return fmt.Errorf("%w %.80q: %w", ErrInvalidEvent, m.EventType, err)
	}
	return nil
}

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s has %d bytes, over the limit of %d", what, size, limit)
	}
	return nil
}

func checkText(what, text string, limit int) error {
	if err := checkSize(what, len(text), limit); err != nil {
		return err
	}
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text without NUL", what)
	}
	return nil
}

func checkMetadata(metadata map[string]string, limit int) error {
	size := 0
	for name, value := range metadata {
		if err := checkText("a metadata name", name, maxName); err != nil {
			return err
		}
		switch {
		case name == "":
			return errors.New("a metadata name is empty")
		case slices.ContainsFunc(reservedMetadata, func(reserved string) bool { return strings.EqualFold(reserved, name) }):
			return fmt.Errorf("the metadata name %q is reserved", name)
		case !utf8.ValidString(value):
			return fmt.Errorf("the metadata value of %q is not UTF-8 text", name)
		}
		size += len(name) + len(value)
	}
	return checkSize("the metadata", size, limit)
}

// TopicOrDefault returns the topic that m is published to.
func (m *Message) TopicOrDefault() string { return cmp.Or(m.Topic, m.Key.Type, m.EventType) }

// TopicByEventName gives each event name a topic of its own. Consumers then see no order between names.
func TopicByEventName(m *Message) string { return m.EventType }
