package relay

import (
	"log/slog"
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
		t.lastError = errorText(err)
		t.failing.add(record.Hash)
		r.reach.failed(record, err, now)
	}
	if transient && r.config.MaxAttempts > 0 {
		counted = r.blame.count(record, err, t, &r.reach)
	}
	verdict, failure := judge(r.config, record, err, counted)
	if verdict == DeadLetter {
		r.retries.earn(t, record)
		r.blame.forget(record)
		t.failing, r.reach.failing = t.failing.without(record.Hash), r.reach.failing.without(record.Hash)
	}
	r.reports.failure(record, verdict, failure)
	r.queues.block(c.queue, verdict, failure)
	if transient && !c.overdue && record.Attempts == 0 && r.topics.strike(t, c.started) {
		r.restrict(t)
	}
}

// overdue takes a call's key out of the buffer's account. A topic with such calls is restricted once they fill as much again.
func (r *results) overdue(c *call) {
	r.queues.setSlow(c.queue, true)
	r.queues.attention.raise()
	r.reach.isOverdue(c.started)
	tooManyStrikes := c.record.Attempts == 0 && r.topics.strike(c.topic, c.started)
	if tooManyStrikes || r.topics.slowWeight >= r.queues.buffer.capacity {
		r.restrict(c.topic)
	}
}

func (r *results) restrict(t *topic) {
	if !t.restricted() {
		r.topics.restrict(t)
		r.reports.topic(slog.LevelWarn, "the topic fails or is slow; its events are set aside, and tried as it allows", t)
		r.queues.regroup(t)
	}
}
