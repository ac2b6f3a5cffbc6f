package outbox

import (
	"cmp"
	"time"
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

// An event that a consumer's handler stores gets these entries, unless it has its own.
const (
	// MetadataCorrelationID is that of the event that was handled or, if it had none, that event's ID.
	MetadataCorrelationID = "correlation_id"
	// MetadataCausationID is the ID of the event that was handled.
	MetadataCausationID = "causation_id"
)

// TopicOrDefault returns the topic that m is published to.
func (m *Message) TopicOrDefault() string { return cmp.Or(m.Topic, m.Key.Type, m.EventType) }

// TopicByEventName gives each event name a topic of its own. Consumers then see no order between names.
func TopicByEventName(m *Message) string { return m.EventType }
