package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

var (
	// ErrLeaseLost reports that another forwarder has taken a partition over, or that the database has lost a write of its owner.
	ErrLeaseLost = errors.New("outbox: lease lost")
	// ErrGone reports an event that is no longer where it was listed.
	ErrGone = errors.New("outbox: a listed event is gone")
	// ErrIncomplete comes with an [outbox.ErrIncompatible] for tables that are missing or half made, as during a restore.
	ErrIncomplete = errors.New("the outbox's tables are missing or incomplete")
)

// Store is what a [Relay] needs of a database. The dialects package implements it for SQL.
type Store interface {
	// Check returns an [outbox.ErrIncompatible] if the server or the schema cannot be used.
	Check(ctx context.Context) error
	// Reconnect closes the idle connections that cannot write or do not answer.
	Reconnect(ctx context.Context)
	// Heartbeat keeps a forwarder, and so its partitions, alive for the length of lease.
	// A lease of zero signs it off, which frees its partitions. cutOff tells its peers that it cannot publish.
	Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error
	// Survey reports who is alive and who owns what.
	Survey(ctx context.Context) (Survey, error)
	// Claim takes up to n partitions that have no live owner, and gives them new tokens.
	Claim(ctx context.Context, forwarder string, n int) error
	// Release hands partitions back. It ignores leases that are lost.
	Release(ctx context.Context, leases []Lease) error

	// Scan lists pending events in sequence order, from the head and as of one instant.
	Scan(ctx context.Context, scan Scan) ([]Ref, error)
	// Queues lists, in the order of their names, the first retry queues after a name that have events in some partitions.
	// It lists limit or more of them, unless it reaches the end. Its cost does not grow with their lengths.
	Queues(ctx context.Context, leases []Lease, after Queue, limit int) ([]QueueHead, error)
	// Due lists the events whose time has come in each of some retry queues, except for those that are known.
	Due(ctx context.Context, scans []DueScan, known map[Identity]bool) ([]DueList, error)
	// Load reads events, all pending or all parked, in the order of refs. It returns all of them,
	// or [ErrLeaseLost] if a lease is not the store's, or [ErrGone].
	Load(ctx context.Context, leases []Lease, refs []Ref) ([]*Record, error)
	// Complete deletes or retains pending events that the broker has confirmed. It needs no lease, and may be repeated.
	Complete(ctx context.Context, outcomes []Outcome) error
	// Settle applies all outcomes and turns each lease into its [Lease.Next], or does nothing and returns [ErrLeaseLost].
	// A key that is left with waiting events and nothing ahead of them has its first made due.
	Settle(ctx context.Context, leases []Lease, outcomes []Outcome) error

	// Expire removes up to limit events that were delivered more than retention ago, and counts them.
	Expire(ctx context.Context, retention time.Duration, limit int) (int, error)
	// Notify signals commits, as far as it hears of them and without blocking, until stop is called.
	Notify(WakeUps) (stop func())
}

// WakeUps is how a store tells one relay of commits.
type WakeUps struct {
	// Committed is signalled for each in this process, and Hinted for some in others.
	Committed, Hinted chan<- struct{}
	// OwnsAll reports that the relay has every partition, so that no other needs a hint. It must not block.
	OwnsAll func() bool
}

// Lease is the ownership of one partition.
type Lease struct {
	Partition int
	// Token is drawn at random for each owner, so a database that goes back in time does not hand it out again.
	Token int64
	// Revision counts the owner's calls of Settle. A database that has lost one of them shows another number.
	Revision int64
}

// Revisions is where a lease's revision starts again at zero.
const Revisions = 1 << 24

// Next returns the lease as it is after one more call of Settle.
func (l Lease) Next() Lease {
	l.Revision = (l.Revision + 1) % Revisions
	return l
}

// Survey is the state of the forwarders at one instant.
type Survey struct {
	// Forwarders lists those that are alive.
	Forwarders []string
	// CutOff lists those among them that cannot publish, and Crashed those whose leases ran out in the last ten minutes.
	CutOff, Crashed []string
	// Partitions lists all partitions, in order.
	Partitions []Partition
	// Due reports whether a parked event is due within a second.
	Due bool
	// Discards changes whenever an operator has discarded or erased events.
	Discards int64
	// ReadOnly reports a connection that cannot write, such as one to a standby.
	ReadOnly bool
}

// Owned counts the partitions of a forwarder. For "" it counts those that have no owner.
func (s Survey) Owned(forwarder string) (n int) {
	for _, partition := range s.Partitions {
		if partition.Owner == forwarder {
			n++
		}
	}
	return n
}

// Partition is a partition and its live owner, if it has one.
type Partition struct {
	Lease
	Owner string
}

// MaxExceptions is the most keys that a scan leaves out. With more, there are keys enough to keep the workers busy.
const MaxExceptions = 900

// Scan selects pending events.
type Scan struct {
	Leases []Lease
	// Except leaves out the keys with these hashes.
	Except []int64
	Limit  int
	// Above, if not zero, skips the positions up to it. Such a list has gaps, and only tells whether there is anything new.
	Above int64
}

// Queue names a retry queue: the parked events of one topic that have a time, in the order of that. A topic has
// two, so that events which keep failing do not hold up those that are delayed, unblocked or set aside.
type Queue string

// AfterAllQueues is a name above every queue's.
const AfterAllQueues Queue = "2"

// QueueOf returns the queue for a topic's events that have failed, or for those that have not.
func QueueOf(topic string, failed bool) Queue {
	if failed {
		return Queue("1" + topic)
	}
	return Queue("0" + topic)
}

func (q Queue) topic() string { return string(q[1:]) }
func (q Queue) failed() bool  { return q[0] == '1' }

// QueueHead is a queue, and the time until its first event is due.
type QueueHead struct {
	Queue
	Wait time.Duration
}

// DueScan selects events of one queue.
type DueScan struct {
	Queue
	Leases []Lease
	Limit  int
	// Known is at least the number of the queue's events that are known.
	Known int
	// Followers is about how many waiting events to add. Each comes after the event that alone holds its key.
	Followers int
}

// DueList is the result of a [DueScan].
type DueList struct {
	Refs []Ref
	// More reports that the queue has further events, and Wait is the time until the first of them is due.
	More bool
	Wait time.Duration
}

// Ref points to a stored event.
type Ref struct {
	// Seq is the event's position. Within a key, it follows commit order.
	Seq int64
	// Stamp is the store's 64-bit hash of the event's ID.
	Stamp int64
	// Hash has 32 bits of the hash of the event's key, or of its ID if it has none. Two keys may share one.
	Hash      int64
	Partition int
	// Size counts the bytes of payload and metadata.
	Size   int
	Parked bool
	// Behind marks a parked event that waits for the one listed before it.
	Behind bool
}

// Identity tells a stored event from every other. Its position alone does not: a failover,
// a restore or a reset sequence hands the same position to another event.
type Identity int64

// Identity returns that of the event that r points to. One number makes for fast maps.
func (r *Ref) Identity() Identity { return Identity(r.Stamp + r.Seq) }

// Record is a stored event. Its message has every default filled in, and is
// Unordered if it has no key, was delayed, or no longer holds its key.
type Record struct {
	Ref
	outbox.Message
	// KeyType, if not empty, takes the place of the message's in the key that orders it.
	KeyType string
	// Attempts counts failed publishes, and CountedFailures those that were the event's own fault.
	Attempts, CountedFailures int
	// Blocked marks a pending event whose key is held by a parked one.
	Blocked bool
	// Early marks a pending event whose delay has not passed.
	Early bool
	// Discard marks an event that an operator asked to discard.
	Discard bool
	// Unreadable says why the row makes no message.
	Unreadable error
	// discards is the count of the survey before it was read.
	discards int64
}

// OrderKey is the key that orders the record: none if it is unordered.
func (r *Record) OrderKey() outbox.Key {
	if r.Unordered {
		return outbox.Key{}
	}
	return outbox.Key{Type: cmp.Or(r.KeyType, r.Key.Type), ID: r.Key.ID}
}

// Verdict says what becomes of an event.
type Verdict int

// The verdicts. Zero is none of them, and a store refuses it.
const (
	// Delete removes an event that was delivered or discarded.
	Delete Verdict = iota + 1
	// Retain moves a delivered event to the history.
	Retain
	// Hold parks an event until its next attempt, which for one that is set aside is its first.
	Hold
	// DeadLetter parks an event as a dead letter.
	DeadLetter
	// Wait parks an event behind its key's held or dead one.
	Wait
	// Postpone parks an event until its delay has passed.
	Postpone
)

// Outcome is the relay's decision on one event.
type Outcome struct {
	Ref
	// ID is the event's. The outcome leaves any other event at that position alone.
	ID      string
	Verdict Verdict
	// Key is the key that the event holds or waits for, if any.
	Key outbox.Key
	// Failure goes with [Hold] and [DeadLetter].
	Failure *Failure
}

// Failure describes a failed attempt.
type Failure struct {
	Error                     string
	Attempts, CountedFailures int
	RetryIn                   time.Duration
	// HoldsKey keeps the key's later events waiting.
	HoldsKey bool
}
