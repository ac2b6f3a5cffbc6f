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
	// RemoveGroup deletes a retired group with its subscriptions and all its events, and counts those.
	// It refuses while one of its consumers runs.
	RemoveGroup(ctx context.Context, name string) (int, error)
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
	// List returns up to limit matches after a cursor, without payloads, and oldest first unless the filter says otherwise.
	// The first cursor is zero. A page can be short, or empty, and still have a next.
	List(ctx context.Context, filter Filter, cursor int64, limit int) (Page, error)
	// Show returns the first match with its payload, or [ErrNotFound]. Without a state it looks at all.
	Show(ctx context.Context, filter Filter) (Entry, error)
	// Select returns the first limit matches as they are now. See [Filter.Only].
	Select(ctx context.Context, filter Filter, limit int) (Selection, error)
	// Retry makes dead letters due now, with their attempts reset. The filter may name held events instead.
	Retry(ctx context.Context, filter Filter) (int, error)
	// Discard gives dead letters up for good. The filter may name any other undelivered state instead. The forwarder that owns
	// an event's key unblocks the key. One that has read the event drops it within a second, unless it has begun to publish it.
	Discard(ctx context.Context, filter Filter) (int, error)
	// Replay appends delivered events to their keys again, with the same IDs.
	Replay(ctx context.Context, filter Filter) (int, error)
	// Purge removes delivered events.
	Purge(ctx context.Context, filter Filter) (int, error)
	// Erase removes all events of exactly one key, in every state and without the help of a forwarder.
	// It also takes those that arrive while it runs. It returns once forwarders have dropped
	// what they had read, but a publish that has begun is not called back. An event that is delivered meanwhile can count twice.
	Erase(ctx context.Context, key Key) (int, error)
	// Causes groups the dead and held events by topic and error. It returns the 50 largest groups, dead letters first.
	Causes(ctx context.Context) ([]Cause, error)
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
	// Discarded events were given up, and stay stored until their key's forwarder removes them. A [Filter] must name them.
	Discarded State = "discarded"
)

// States lists the states that [Status] counts, in the order that an event passes through them.
func States() []State { return []State{Pending, Delayed, Waiting, Held, Dead, Delivered} }

// StoredStates lists every state in which an event is stored.
func StoredStates() []State { return append(States(), Discarded) }

// UndeliveredStates lists the states of events that are due and not delivered.
func UndeliveredStates() []State { return []State{Pending, Waiting, Held, Dead} }

// RetryableStates lists the states that [Admin.Retry] takes. The first is its default.
func RetryableStates() []State { return []State{Dead, Held} }

// DiscardableStates lists the states that [Admin.Discard] takes. The first is its default.
func DiscardableStates() []State { return []State{Dead, Held, Waiting, Delayed, Pending} }

// Filter selects the events of one state. Other zero fields match everything.
type Filter struct {
	State State
	Seq   int64
	ID    string
	// Key can name a type, an ID, or both.
	Key       Key
	EventType string
	Topic     string
	// TypeOrTopic matches either, for a search.
	TypeOrTopic string
	// Cause is the [Cause.Pattern] of the last error, for dead and held events. It can also be
	// "sha256:" and the pattern's hash in hexadecimal.
	Cause string
	// NewestFirst turns the order of [Admin.List] round.
	NewestFirst bool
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
	Size int
	// For a delayed event that has been due, StoredAt can be when its delay ended.
	StoredAt, DueAt, ProcessedAt time.Time
	Attempts                     int
	LastError                    string
}
