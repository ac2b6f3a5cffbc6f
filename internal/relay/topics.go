package relay

import "time"

const (
	// overdueAfter is how long a publish may take before it counts against its topic.
	overdueAfter = 500 * time.Millisecond
	// longestStreak is how many first attempts in a row must fail or be overdue before their topic is restricted.
	longestStreak = 16
	// topicMemory is how long a topic is remembered after its last event.
	topicMemory = 10 * time.Minute
)

// topic is what a forwarder knows of one topic.
//
// A topic that fails or is slow is restricted. Its pending events are then set aside in the parked table, which keeps
// the pending table short for the others. They come back from there as its retry credit allows, into workers and memory
// that the healthy topics do not use. One prompt success lifts the restriction.
type topic struct {
	name string
	// Publishes count by when they began: results come in another order.
	lastStart, lastSuccess, lastPromptSuccess time.Time
	restrictedAt                              time.Time // zero while it is healthy
	streak                                    int
	lastError                                 string
	failing                                   failingKeys
	freshCredit, failedCredit                 credit // of its two retry queues

	ready       []*keyQueue
	calls, hung int // in flight, and given up on
	// slowWeight is that of its events in memory that do not count in the buffer.
	slowWeight int
	lastUsed   time.Time
}

func (t *topic) restricted() bool { return !t.restrictedAt.IsZero() }

// down reports a restricted topic that has had no success since, however late.
func (t *topic) down() bool { return t.restricted() && t.lastSuccess.Before(t.restrictedAt) }

// note is the text that its events are set aside with.
func (t *topic) note() string {
	if t.lastError == "" {
		return TopicIsSlow
	}
	return TopicFails + ": " + t.lastError
}

func (t *topic) creditOf(failed bool) *credit {
	if failed {
		return &t.failedCredit
	}
	return &t.freshCredit
}

// topics holds all that are in use.
type topics struct {
	byName     map[string]*topic
	latest     *topic // It spares most lookups.
	restricted int
	slowWeight int
	// streakLimit is below longestStreak where fewer publishes are in flight.
	streakLimit int
	now         time.Time // as of the timer's last tick
}

func (ts *topics) get(name string) *topic {
	if ts.latest == nil || ts.latest.name != name {
		ts.latest = ts.byName[name]
	}
	if ts.latest == nil {
		ts.latest = &topic{name: name}
		ts.byName[name] = ts.latest
	}
	ts.latest.lastUsed = ts.now
	return ts.latest
}

// succeeded reports whether a publish has lifted the topic's restriction.
func (ts *topics) succeeded(t *topic, started time.Time, prompt bool) (lifted bool) {
	t.failing, t.lastError = failingKeys{}, ""
	if started.After(t.lastSuccess) {
		t.lastSuccess = started
	}
	if !prompt || started.Before(t.restrictedAt) {
		return false
	}
	t.streak = 0
	if started.After(t.lastPromptSuccess) {
		t.lastPromptSuccess = started
	}
	lifted = t.restricted()
	if lifted {
		t.restrictedAt = time.Time{}
		ts.restricted--
	}
	return lifted
}

// strike notes a first attempt that has failed or is overdue, and reports whether the streak is now too long.
// Later attempts do not count, or a few bad keys would stop their topic.
func (ts *topics) strike(t *topic, started time.Time) bool {
	if !started.Before(t.lastPromptSuccess) {
		t.streak++
	}
	return t.streak >= ts.streakLimit
}

func (ts *topics) restrict(t *topic) {
	t.restrictedAt, t.freshCredit, t.failedCredit = time.Now(), credit{}, credit{}
	ts.restricted++
}

// tick forgets the topics that have long been idle.
func (ts *topics) tick(now time.Time) {
	sweep := now.Truncate(time.Minute).After(ts.now)
	ts.now = now
	if !sweep {
		return
	}
	for name, t := range ts.byName {
		if now.Sub(t.lastUsed) < topicMemory || len(t.ready)+t.calls+t.hung+t.slowWeight > 0 {
			continue
		}
		if t.restricted() {
			ts.restricted--
		}
		delete(ts.byName, name)
		ts.latest = nil
	}
}
