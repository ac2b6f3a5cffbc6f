package relay

import "time"

const (
	// A forwarder is cut off when its publishes have only failed for so long, or only hung for so long.
	failingFor, hangingFor = 3 * time.Second, 8 * time.Second
	// evidenceLife is how long the last failure says something of the broker.
	evidenceLife = time.Minute
)

// reach is what the publishes of all topics say of a forwarder's way to the broker. Only its share of the partitions depends on it.
type reach struct {
	lastSuccess time.Time // when that publish began
	latency     time.Duration
	// The rest is since the last success.
	failing                failingKeys
	accusedAt, lastFailure time.Time
	overdue                int
	firstOverdue           time.Time // when that publish began
}

func (r *reach) succeeded(started, now time.Time) {
	*r = reach{lastSuccess: started, latency: now.Sub(started)}
}

func (r *reach) failed(record *Record, accusesBroker bool, now time.Time) {
	r.failing.add(record.Hash)
	r.lastFailure = now
	if accusesBroker && r.accusedAt.IsZero() {
		r.accusedAt = now
	}
}

func (r *reach) isOverdue(started time.Time) {
	if r.overdue == 0 {
		r.firstOverdue = started
	}
	r.overdue++
}

func (r *reach) cutOff(now time.Time) bool {
	fails := !r.accusedAt.IsZero() && now.Sub(r.accusedAt) >= failingFor && now.Sub(r.lastFailure) < evidenceLife
	hangs := r.overdue > 1 && now.Sub(r.firstOverdue) >= max(hangingFor, 2*r.latency)
	return fails || hangs
}
