package outbox

import (
	"context"
	"hash/fnv"
	"time"
)

// Store is an outbox in a database. Get one from gormplugin.Store or dialects.New: a forwarder takes no other.
type Store interface {
	Admin
	// Migrate creates or upgrades the tables.
	Migrate(ctx context.Context) error
	Groups
}

// Groups gives an operator the consumer groups of a database.
type Groups interface {
	// Groups lists those that have run, by name.
	Groups(ctx context.Context) ([]string, error)
	// Group returns the tools for one's events, or an [ErrNoGroup]. There a forwarder is a consumer, and delivered means handled.
	Group(ctx context.Context, name string) (Admin, error)
}

// Admin is what an operator can see and do. The dialects package implements it for SQL.
//
// A bulk action first selects its events, which takes 16 bytes of memory for each, and changes no others.
// It works in batches, and returns how many events it changed, also with an error.
type Admin interface {
	// Status counts the events, and says who forwards them.
	Status(ctx context.Context) (Status, error)
	// Count counts the events that match.
	Count(ctx context.Context, filter Filter) (Count, error)
	// List returns up to limit matches after a cursor, oldest first and without payloads.
	// The first cursor is zero. A page can be short, or empty, and still have a next.
	List(ctx context.Context, filter Filter, cursor int64, limit int) (Page, error)
	// Show returns the first match with its payload, or [ErrNotFound]. Without a state it looks at all.
	Show(ctx context.Context, filter Filter) (Entry, error)
	// Select returns the first limit matches as they are now. See [Filter.Only].
	Select(ctx context.Context, filter Filter, limit int) (Selection, error)
	// Retry makes dead letters due now, with their attempts reset. The filter may name held events instead.
	Retry(ctx context.Context, filter Filter) (int, error)
	// Discard gives dead letters up for good. The filter may name held, waiting or delayed events instead.
	// The forwarder that owns an event's key removes it, and unblocks the key.
	Discard(ctx context.Context, filter Filter) (int, error)
	// Replay appends delivered events to their keys again, with the same IDs.
	Replay(ctx context.Context, filter Filter) (int, error)
	// Purge removes delivered events.
	Purge(ctx context.Context, filter Filter) (int, error)
}

// State is where an event stands.
type State string

// The states.
const (
	// Pending events are next in line.
	Pending State = "pending"
	// Held events have failed and are retried, or are set aside untried while their topic fails or is slow.
	Held State = "held"
	// Waiting events are behind a held or dead event of their key.
	Waiting State = "waiting"
	// Delayed events have a delay that has not passed.
	Delayed State = "delayed"
	// Dead events wait for an operator.
	Dead State = "dead"
	// Delivered events are kept for the retention period.
	Delivered State = "delivered"
)

// States lists all states, in the order that an event passes through them.
func States() []State { return []State{Pending, Delayed, Waiting, Held, Dead, Delivered} }

// UndeliveredStates lists the states of events that are due and not delivered.
func UndeliveredStates() []State { return []State{Pending, Waiting, Held, Dead} }

// RetryableStates lists the states that [Admin.Retry] takes. The first is its default.
func RetryableStates() []State { return []State{Dead, Held} }

// DiscardableStates lists the states that [Admin.Discard] takes. The first is its default.
func DiscardableStates() []State { return []State{Dead, Held, Waiting, Delayed} }

// Count is a number of events. Counting stops at 100,000, and estimates the rest.
type Count struct {
	N         int64
	Estimated bool
}

// Status sums an outbox up.
type Status struct {
	// Forwarders lists those that are alive.
	Forwarders []string
	// Partitions lists all partitions, in order.
	Partitions []Partition
	Counts     map[State]Count
	// OldestAge is how long ago the oldest pending, held, waiting or dead event was stored.
	OldestAge time.Duration
	// Topics lists up to 20 topics that have undelivered events: the worst health first, and then the oldest.
	Topics []TopicStatus
	// MoreTopics is how many more were seen.
	MoreTopics int
}

// TopicStatus sums up a topic's undelivered events. A state with over 10,000 events in the whole outbox is sampled:
// its counts are estimates, an age can be too low, and a topic with few events in it can be missed.
type TopicStatus struct {
	Topic  string
	Health TopicHealth
	// Counts has those of the [UndeliveredStates] that the topic has events in.
	Counts    map[State]Count
	OldestAge time.Duration
	// LastError is that of an event that shows the health, and empty if the topic is flowing or behind.
	LastError string
}

// TopicHealth says how a topic's delivery goes.
type TopicHealth string

// The kinds of health, from the best to the worst. A topic has the worst that applies.
const (
	// TopicFlowing means that none of the others applies.
	TopicFlowing TopicHealth = "flowing"
	// TopicBehind means that an event is over a minute old, or that no forwarder runs.
	TopicBehind TopicHealth = "behind"
	// TopicSlow means that events are set aside because publishes take long.
	TopicSlow TopicHealth = "slow"
	// TopicFailing means that events have failed and are retried, or are set aside because others have.
	TopicFailing TopicHealth = "failing"
	// TopicHasDeadLetters means that events wait for an operator.
	TopicHasDeadLetters TopicHealth = "dead"
)

// Owned counts the partitions of a forwarder. For "" it counts those that have no owner.
func (s Status) Owned(forwarder string) (n int) {
	for _, partition := range s.Partitions {
		if partition.Owner == forwarder {
			n++
		}
	}
	return n
}

// Partition is a share of the keys, and its live owner if it has one.
type Partition struct {
	Partition int
	Owner     string
}

// Filter selects the events of one state. Other zero fields match everything.
type Filter struct {
	State State
	Seq   int64
	ID    string
	// Key can name a type, an ID, or both.
	Key       Key
	EventType string
	// Since and Until bound the time of delivery or, before that, of storing. Until is exclusive.
	Since, Until time.Time
	// Only limits the matches to a selection, such as the events that a person has confirmed.
	// An empty selection matches nothing.
	Only *Selection
}

// Selection is a fixed set of stored events. Order and repetitions do not matter.
type Selection []Mark

// Mark names one stored event. A position alone does not: a failover, a restore or
// a reset sequence can give it to another event.
type Mark struct {
	Seq    int64
	IDHash uint64
}

// MarkOf returns the mark of the event with a position and an ID, as an [Entry] has them.
func MarkOf(seq int64, id string) Mark {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // It never fails.
	return Mark{Seq: seq, IDHash: hash.Sum64()}
}

// Page is part of a list.
type Page struct {
	Entries []Entry
	// Next is the cursor of the next page, or zero at the end.
	Next int64
}

// Entry is a stored event as an operator sees it. Times that do not apply are zero.
type Entry struct {
	Message
	Seq   int64
	State State
	// Size counts the bytes of payload and metadata.
	Size                         int
	StoredAt, DueAt, ProcessedAt time.Time
	Attempts                     int
	LastError                    string
}
