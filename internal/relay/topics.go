package relay

import "time"

const (
	// overdueAfter is how long a publish may take before it counts against its topic.
	overdueAfter = 500 * time.Millisecond
	// maxStrikes is how many first attempts must fail or be overdue, with no prompt success between, before their topic is restricted.
	maxStrikes = 16
	// One overdue publish is enough for a topic that has had no prompt success for so long.
	trustPeriod = 10 * time.Second
	// congestedAfter is how long events may wait for a worker behind others of their topic.
	congestedAfter = 2 * time.Second
	// From so many failures in a row, a topic shares the pace of retries with others like it.
	troubledAfter = 3
	// topicMemory is how long a topic is remembered after its last event.
	topicMemory = 10 * time.Minute
)

// topic is what a forwarder knows of one topic.
//
// A topic that fails or is slow is restricted. Its pending events are then set aside in the parked table, which keeps
// the pending table short for the others. They come back from there as its retry credit allows, into workers and memory
// that the healthy topics do not use. A prompt success lifts the restriction, unless the topic is congested:
// its publishes are not overdue, and yet too slow for its backlog.
type topic struct {
	name string
	// lastStart and lastSuccess are when those publishes began: results come in another order.
	lastStart, lastSuccess time.Time
	restrictedAt           time.Time // zero while it is healthy
	// Since its last prompt success, so many first attempts have begun, and so many of those have failed or been overdue.
	promptSuccessAt        time.Time
	firstAttempts, strikes int
	congestedAt            time.Time // when it last was
	// These are since its last success.
	lastError    string
	failing      failingKeys
	failures     int
	troubleSince time.Time // its first failed or overdue publish

	// Its retry queues have a credit each. New events have one too, by which they are tried at once while it is down.
	freshCredit, failedCredit, newCredit credit

	ready       []*keyQueue
	calls, hung int // in flight, and given up on
	// slowWeight is that of its events in memory that do not count in the buffer.
	slowWeight int
	lastUsed   time.Time
}

func (t *topic) restricted() bool { return !t.restrictedAt.IsZero() }

// down reports a restricted topic that has had no success since, however late, or that keeps failing.
func (t *topic) down() bool {
	return t.restricted() && (!t.lastSuccess.After(t.restrictedAt) || t.troubled())
}

func (t *topic) troubled() bool { return t.failures >= troubledAfter }

// note is the text that its events are set aside with. It leaves the last error out, which is another event's and may quote that.
func (t *topic) note() string {
	if t.lastError == "" {
		return TopicIsSlow
	}
	return TopicFails
}

func (t *topic) creditOf(failed bool) *credit {
	if failed {
		return &t.failedCredit
	}
	return &t.freshCredit
}

// topics holds all that are in use.
type topics struct {
	byName map[string]*topic
	latest *topic // It spares most lookups.
	// These count topics. A failing one has a key that has failed since its last success.
	restricted, failing, troubled int
	slowWeight                    int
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
	ts.clearFailures(t)
	if started.After(t.lastSuccess) {
		t.lastSuccess = started
	}
	if !prompt || started.Before(t.restrictedAt) {
		return false
	}
	t.promptSuccessAt, t.firstAttempts, t.strikes = now, 0, 0
	lifted = t.restricted() && now.Sub(t.congestedAt) > congestedAfter
	if lifted {
		t.restrictedAt = time.Time{}
		ts.restricted--
	}
	return lifted
}

func (ts *topics) failed(t *topic, record *Record, err error) {
	t.lastError = errorText(err)
	t.failing.add(record.Hash)
	t.failures++
	if t.failures == 1 {
		ts.failing++
	}
	if t.failures == troubledAfter {
		ts.troubled++
		t.failedCredit = troubledCredit(ts.troubled)
	}
}

func (ts *topics) clearFailures(t *topic) {
	if t.failures > 0 {
		ts.failing--
	}
	if t.troubled() {
		ts.troubled--
	}
	t.failing, t.failures, t.lastError, t.troubleSince = failingKeys{}, 0, "", time.Time{}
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
	t.restrictedAt, t.freshCredit = time.Now(), credit{}
	if !t.troubled() {
		t.failedCredit = credit{}
	}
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
		ts.clearFailures(t)
		delete(ts.byName, name)
		ts.latest = nil
	}
}
