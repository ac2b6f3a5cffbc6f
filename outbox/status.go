package outbox

import "time"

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
	// OldestAge is how long the oldest undelivered event has been due: since it was stored, or since its delay ended.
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

// Cause is the events of one topic and state whose last errors are alike. Past 20,000 in a state, the oldest and
// the newest 10,000 are grouped, and the counts are estimates.
type Cause struct {
	State State
	Topic string
	// Pattern is what their errors share: the start, without quoted texts and words that hold a digit.
	Pattern string
	// Example is the error of one of them.
	Example   string
	Count     Count
	OldestAge time.Duration
}

// Filter returns the filter for the cause's events.
func (c Cause) Filter() Filter { return Filter{State: c.State, Topic: c.Topic, Cause: c.Pattern} }
