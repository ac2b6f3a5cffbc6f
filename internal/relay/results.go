package relay

import (
	"log/slog"
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// call is one publish, of a queue's first event.
type call struct {
	queue   *keyQueue
	record  *Record
	topic   *topic
	started time.Time
	// A slow call is overdue, or belongs to a restricted topic. It takes no worker from the healthy topics.
	slow, overdue bool
}

// results applies what becomes of publishes: to their events, to their topics' health, and to the forwarder's.
type results struct {
	config  *outbox.RelayConfig
	role    role
	queues  *keyQueues
	topics  *topics
	retries *retries
	reports *reports
	reach   reach
	blame   blame
}

func (r *results) succeeded(c *call, now time.Time) {
	t := c.topic
	r.reach.succeeded(c.started, now)
	if c.record.Parked || t.restricted() {
		r.retries.earn(t, c.record)
		r.blame.forget(c.record)
	}
	if t.troubled() || t.down() {
		r.retries.recovered(t)
	}
	if r.topics.succeeded(t, c.started, now, !c.overdue) {
		r.reports.topic(slog.LevelInfo, "the topic takes events promptly again", t)
		r.queues.regroup(t)
	}
	if r.config.Retention > 0 {
		r.queues.advance(c.queue, Retain)
	} else {
		r.queues.advance(c.queue, Delete)
	}
}

func (r *results) failed(c *call, err error, now time.Time) {
	t, record, transient := c.topic, c.record, !outbox.IsPermanent(err)
	counted := record.CountedFailures
	if transient {
		r.topics.failed(t, record, err)
		r.reach.failed(record, r.accusesBroker(c, now) && !isRefusal(err), now)
	}
	if transient && r.config.MaxAttempts > 0 {
		counted = r.blame.count(record, err, t, &r.reach)
	}
	verdict, failure := judge(r.config, record, err, counted)
	if verdict == DeadLetter {
		r.retries.earn(t, record)
		r.blame.forget(record)
		t.failing = t.failing.without(record.Hash)
	}
	r.reports.failure(record, verdict, failure)
	r.queues.block(c.queue, verdict, failure)
	// A handler's error says nothing of other keys, however many fail.
	concernsTopic := transient && (!r.role.runsHandlers() || outbox.IsUnavailable(err))
	if concernsTopic && !c.overdue && record.Attempts == 0 && r.topics.strike(t, c.started) {
		r.restrict(t)
	}
}

// accusesBroker reports whether a call that fails or is overdue may mean that this forwarder is cut off. It does not if
// its event has failed before, perhaps elsewhere, or if another topic has worked since this one's trouble began.
func (r *results) accusesBroker(c *call, now time.Time) bool {
	if c.topic.troubleSince.IsZero() {
		c.topic.troubleSince = now
	}
	return c.record.Attempts == 0 && !r.reach.lastSuccess.After(c.topic.troubleSince)
}

// overdue takes a call's key out of the buffer's account. A topic with such calls is restricted once they fill as much again.
func (r *results) overdue(c *call, now time.Time) {
	t := c.topic
	r.queues.setSlow(c.queue, true)
	r.queues.attention.raise()
	if r.accusesBroker(c, now) {
		r.reach.isOverdue(c.started)
	}
	firstAttempt := c.record.Attempts == 0
	tooManyStrikes := firstAttempt && r.topics.strike(t, c.started)
	unproven := firstAttempt && now.Sub(t.promptSuccessAt) > trustPeriod
	if tooManyStrikes || unproven || r.topics.slowWeight >= r.queues.buffer.capacity {
		r.restrict(t)
	}
}

// checkCongestion restricts the topics whose own events wait long for the workers, and keeps them so while they have a backlog.
func (r *results) checkCongestion(now time.Time) {
	for _, t := range r.queues.turns.restricted {
		if now.Sub(t.congestedAt) <= congestedAfter {
			t.congestedAt = now
		}
	}
	for _, t := range slices.Clone(r.queues.turns.healthy) {
		if t.calls > 0 && len(t.ready) >= r.config.Concurrency && now.Sub(t.ready[0].readyAt) > congestedAfter {
			t.congestedAt = now
			r.restrict(t)
		}
	}
}

func (r *results) restrict(t *topic) {
	if !t.restricted() {
		r.topics.restrict(t)
		r.reports.topic(slog.LevelWarn, "the topic fails or is slow; its events are set aside, and tried as it allows", t)
		r.queues.regroup(t)
	}
}
