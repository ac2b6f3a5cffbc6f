package outbox

import (
	"strings"
	"time"
)

const (
	// outageKeys is how many keys must fail, with no success between, before the broker is blamed.
	outageKeys = 8
	// trustPeriod is how long a success in an outage proves that the failures are the events' own.
	trustPeriod  = 10 * time.Second
	maxErrorText = 1000
	logInterval  = time.Second
)

// health tells an outage from bad events.
type health struct {
	failing      map[int64]struct{} // hashes of the keys that failed since the last success
	fresh        int                // failures of pending events since then
	outageSince  time.Time          // zero outside an outage
	trustedUntil time.Time
	trustedTopic string // that of the success
	retryFailed  bool   // the last attempt at a parked event failed
	lastLog      time.Time
	unlogged     int
}

func (h *health) outage() bool { return !h.outageSince.IsZero() }

// finish applies the result of a worker's publish.
func (s *scheduler) finish(w *worker, err error) {
	l := w.lane
	record := l.records[0]
	if record.Parked {
		s.health.retryFailed = err != nil
	}
	if err != nil {
		s.fail(l, record, err)
		return
	}
	s.noteSuccess(w.started, record.Topic)
	verdict := Delete
	if s.config.Retention > 0 {
		verdict = Retain
	}
	l.records[0], l.records = nil, l.records[1:]
	s.decide(l.partition, record, verdict, nil)
	if len(l.records) > 0 {
		s.makeReady(l)
	} else {
		delete(l.partition.lanes, l.key)
	}
}

func (s *scheduler) noteSuccess(started time.Time, topic string) {
	h := &s.health
	if h.outage() && !started.Before(h.outageSince) {
		s.log.Info("outbox: the broker accepts events again")
		h.trustedUntil, h.trustedTopic = started.Add(trustPeriod), topic
		h.outageSince = time.Time{}
		s.attention.raise()
	}
	h.fresh = 0
	clear(h.failing)
}

func (s *scheduler) fail(l *lane, record *Record, err error) {
	h, permanent := &s.health, IsPermanent(err)
	if !permanent && !record.Parked && h.outage() {
		s.close(l, dropped)
		return
	}
	if !permanent && len(h.failing) < outageKeys {
		h.failing[record.Hash] = struct{}{}
	}
	failure := &Failure{Error: errorText(err), Attempts: record.Attempts + 1, Strikes: record.Strikes, HoldsKey: l.key != Key{}}
	if !IsUnavailable(err) && len(h.failing) < outageKeys {
		failure.Strikes++
	}
	verdict := Hold
	if permanent || failure.Strikes > record.Strikes && s.config.MaxAttempts > 0 && failure.Strikes >= s.config.MaxAttempts {
		verdict = Bury
		s.config.Observer.DeadLetter(&record.Message)
		failure.HoldsKey = failure.HoldsKey && !s.config.SkipDeadLetters
	} else {
		failure.RetryIn = backoff(s.config.MinBackoff, s.config.MaxBackoff, failure.Attempts, record.Seq)
	}
	s.logFailure(record, verdict, failure)
	l.records = l.records[1:]
	s.decide(l.partition, record, verdict, failure)
	s.close(l, blocked)

	if !permanent && !record.Parked {
		relapse := IsUnavailable(err) && record.Topic == h.trustedTopic
		if h.fresh++; h.fresh >= outageKeys && (relapse || time.Now().After(h.trustedUntil)) {
			s.beginOutage(failure)
		}
	}
}

func (s *scheduler) beginOutage(last *Failure) {
	s.log.Error("outbox: every publish fails; probing until one succeeds", "error", last.Error)
	s.health.outageSince = time.Now()
	for _, l := range s.ready {
		s.close(l, dropped)
	}
	s.ready = nil
}

// logFailure logs at most once a second, and counts the rest. The store has every event's error.
func (s *scheduler) logFailure(record *Record, verdict Verdict, failure *Failure) {
	h := &s.health
	if verdict == Hold && time.Since(h.lastLog) < logInterval {
		h.unlogged++
		return
	}
	log := s.log.With("id", record.ID, "event_type", record.EventType, "topic", record.Topic,
		"attempts", failure.Attempts, "error", failure.Error)
	if verdict == Bury {
		log.Error("outbox: the event is a dead letter")
		return
	}
	log.Warn("outbox: cannot publish the event; will retry", "other_failures", h.unlogged)
	h.lastLog, h.unlogged = time.Now(), 0
}

// errorText makes an error fit to store: short, and valid in every database's text column.
func errorText(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxErrorText)], "\x00", ""), "\uFFFD")
}
