package relay

import (
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// outageKeys is how many keys must fail, with no success between, before the broker is blamed.
	outageKeys = 8
	// trustPeriod is how long a success in an outage proves that the failures are the events' own.
	trustPeriod = 10 * time.Second
)

// health tells an outage of the broker from bad events.
type health struct {
	failingKeys   map[int64]struct{} // by hash, since the last success
	freshFailures int                // of pending events since then
	outageSince   time.Time          // zero outside an outage
	trustedUntil  time.Time
	trustedTopic  string // that of the success
	retryFailed   bool   // the last attempt at a parked event failed
}

func (h *health) outage() bool { return !h.outageSince.IsZero() }

func (h *health) suspectsBroker() bool { return len(h.failingKeys) >= outageKeys }

// succeeded reports whether a publish, which began at started, ends an outage.
func (h *health) succeeded(record *Record, started time.Time) (recovered bool) {
	recovered = h.outage() && !started.Before(h.outageSince)
	if recovered {
		h.trustedUntil, h.trustedTopic = started.Add(trustPeriod), record.Topic
		h.outageSince = time.Time{}
	}
	h.freshFailures = 0
	clear(h.failingKeys)
	return recovered
}

// failed reports whether an error that is not permanent begins an outage.
func (h *health) failed(record *Record, err error) (began bool) {
	if !h.suspectsBroker() {
		h.failingKeys[record.Hash] = struct{}{}
	}
	if record.Parked {
		return false
	}
	h.freshFailures++
	relapse := outbox.IsUnavailable(err) && record.Topic == h.trustedTopic
	began = h.freshFailures >= outageKeys && (relapse || time.Now().After(h.trustedUntil))
	if began {
		h.outageSince = time.Now()
	}
	return began
}
