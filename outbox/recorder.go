package outbox

import "github.com/gormbox/gormbox/internal/journal"

// Recorder keeps an entity's events until the entity is written. Embed it: it adds no column and no JSON field.
// Copies of an entity share the events recorded so far, so each is stored once. Like the entity, it
// is not safe for concurrent use.
//
// Only the GORM plugin stores recorded events. A write through a gorm.DB without it fails if there are any.
type Recorder struct {
	// GobPlaceholder holds nothing. Without an exported field, encoding/gob would reject the entity.
	// Its type is what GORM consults before a write.
	GobPlaceholder guard `gorm:"-" json:"-" xml:"-" yaml:"-"`
	eventLog
}

type eventLog = journal.Log[Message]

var _ journal.Holder[Message] = &Recorder{eventLog: eventLog{}}

// Record encodes an event now, and has the entity's next write store it. That write reports an encoding error.
func (r *Recorder) Record(event Event, options ...Option) {
	entry := newEntry(event, options)
	entry.Watch(entry.Message.EventType)
	journal.Append(r, entry)
}

// ClearEvents forgets the events that no write has taken, or whose write was undone.
func (r *Recorder) ClearEvents() { journal.Clear(r) }

// Entity is a pointer to a struct that embeds a [Recorder].
type Entity = journal.Holder[Message]

// Aggregated is an entity that names its own key, such as a child whose events are ordered with its root's.
type Aggregated interface {
	OutboxAggregate() Key
}
