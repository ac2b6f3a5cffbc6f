package relay

import "time"

const (
	// overdueAfter is how long a publish may take before it counts against its topic.
	overdueAfter = 500 * time.Millisecond
	// maxStrikes is how many first attempts must fail or be overdue, with no prompt success between, before their topic is restricted.
	maxStrikes = 16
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
	// lastStart and lastSuccess are when those publishes began: results come in another order.
	lastStart, lastSuccess time.Time
	restrictedAt           time.Time // zero while it is healthy
	// Since its last prompt success, so many first attempts have begun, and so many of those have failed or been overdue.
	promptSuccessAt           time.Time
	firstAttempts, strikes    int
	lastError                 string
	failing                   failingKeys
	freshCredit, failedCredit credit // of its two retry queues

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
	// strikeLimit is below maxStrikes where fewer publishes are in flight.
	strikeLimit int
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
func (ts *topics) succeeded(t *topic, started, now time.Time, prompt bool) (lifted bool) {
	t.failing, t.lastError = failingKeys{}, ""
	if started.After(t.lastSuccess) {
		t.lastSuccess = started
	}
	if !prompt || started.Before(t.restrictedAt) {
		return false
	}
	t.promptSuccessAt, t.firstAttempts, t.strikes = now, 0, 0
	lifted = t.restricted()
	if lifted {
		t.restrictedAt = time.Time{}
		ts.restricted--
	}
	return lifted
}

// strike notes a first attempt that has failed or is overdue, and reports whether there are too many. Later attempts do
// not count, or a few bad keys would stop their topic. Nor do strikes that are outnumbered, as failures can be quicker than successes.
func (ts *topics) strike(t *topic, started time.Time) bool {
	if !started.Before(t.promptSuccessAt) {
		t.strikes++
	}
	return t.strikes >= ts.strikeLimit && t.strikes >= 2*(t.firstAttempts-t.strikes)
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
