package relay

import (
	"errors"
	"strings"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const maxErrorText = 1000

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks a publish error as the answer of a broker or a handler to that event, so that it cannot be an outage.
func Refusal(err error) error { return refusal{err} }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// failingKeys tells whether one key or several have failed since the last success. The zero value is none.
type failingKeys struct {
	hash  int64
	count int // 0, 1, or 2 for more
}

func (f *failingKeys) add(hash int64) {
	if f.count == 0 {
		*f = failingKeys{hash, 1}
	} else if hash != f.hash {
		f.count = 2
	}
}

// without takes out a key that has become a dead letter.
func (f failingKeys) without(hash int64) failingKeys {
	if f == (failingKeys{hash, 1}) {
		return failingKeys{}
	}
	return f
}

// aloneFor is how long a key must be the only one that is tried before its failures count.
const aloneFor = 10 * time.Second

// maxSuspects bounds the memory of a blame. Forgetting a suspect only delays its dead letter.
const maxSuspects = 100_000

// blame decides whether a failure is the event's own fault, where the publisher does not say. A first failure never
// is, as an outage begins in the same way. A later one is if its topic has taken another event in the meantime,
// or if no other key fails: none at all, or none of its topic while others work and few fail.
type blame struct {
	topics       *topics
	firstFailure map[Identity]time.Time
}

// count returns how many of an event's failures count, with this one.
func (b *blame) count(record *Record, err error, t *topic, broker *reach) int {
	switch {
	case outbox.IsUnavailable(err):
	case isRefusal(err):
		return record.CountedFailures + 1
	case t.down() && t.failing.count > 1:
	case b.isOwnFault(record, t, broker):
		return max(record.CountedFailures, 1) + 1 // The first then counts too.
	}
	return record.CountedFailures
}

func (b *blame) isOwnFault(record *Record, t *topic, broker *reach) bool {
	since, failedBefore := b.firstFailure[record.Identity()]
	if !failedBefore {
		if b.firstFailure == nil || len(b.firstFailure) == maxSuspects {
			b.firstFailure = map[Identity]time.Time{}
		}
		b.firstFailure[record.Identity()] = time.Now()
		return false
	}
	aloneInTopic := t.failing.count == 1 && b.topics.failing <= maxTroubledTopics && broker.lastSuccess.After(since)
	alone := broker.failing.count == 1 && time.Since(since) >= aloneFor
	return t.lastSuccess.After(since) || aloneInTopic || alone
}

func (b *blame) forget(record *Record) { delete(b.firstFailure, record.Identity()) }

// judge decides what becomes of an event whose publish failed. counted is the number of failures that were its own fault.
func judge(config *outbox.RelayConfig, record *Record, err error, counted int) (Verdict, *Failure) {
	failure := &Failure{
		Error: errorText(err), Attempts: record.Attempts + 1, CountedFailures: counted,
		HoldsKey: record.OrderKey() != outbox.Key{},
	}
	exhausted := counted > record.CountedFailures && config.MaxAttempts > 0 && counted >= config.MaxAttempts
	if exhausted || outbox.IsPermanent(err) {
		failure.HoldsKey = failure.HoldsKey && !config.SkipDeadLetters
		return DeadLetter, failure
	}
	failure.RetryIn = backoff(config.MinBackoff, config.MaxBackoff, failure.Attempts, record.Seq)
	return Hold, failure
}

// errorText makes an error fit to store: short, and valid in every database's text column.
func errorText(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxErrorText)], "\x00", ""), "\uFFFD")
}
