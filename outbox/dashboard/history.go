package dashboard

import (
	"slices"
	"sync"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

const historyLength = time.Hour

// history keeps what the dashboard has seen of each group, and of the outbox under the empty name.
type history struct {
	mu      sync.Mutex
	samples map[string][]sample
	latest  map[string]latest
}

// sample is a point of the charts.
type sample struct {
	at      time.Time
	backlog int64
	lag     time.Duration
}

// latest sums up the last status.
type latest struct {
	At            time.Time
	Health        display.Health
	Workers       int
	Backlog, Dead outbox.Count
	OldestAge     time.Duration
}

// Age is how long ago the status was taken, in whole seconds.
func (l latest) Age() time.Duration { return time.Since(l.At).Truncate(time.Second) }

func (h *history) add(in display.Scope, status outbox.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.samples == nil {
		h.samples, h.latest = map[string][]sample{}, map[string]latest{}
	}
	now, backlog, samples := time.Now(), display.Backlog(status), h.samples[in.Group]
	h.latest[in.Group] = latest{now, in.HealthOf(status), len(status.Forwarders), backlog, status.Counts[outbox.Dead], status.OldestAge}
	if len(samples) == 0 || now.Sub(samples[len(samples)-1].at) >= time.Second {
		samples = slices.DeleteFunc(samples, func(s sample) bool { return now.Sub(s.at) > historyLength })
		h.samples[in.Group] = append(samples, sample{now, backlog.N, status.OldestAge})
	}
}

func (h *history) samplesOf(group string) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples[group])
}

func (h *history) latestOf(group string) latest {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest[group]
}

// stalest returns the n groups that have gone longest without a status.
func (h *history) stalest(groups []string, n int) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	sorted := slices.SortedStableFunc(slices.Values(groups), func(a, b string) int { return h.latest[a].At.Compare(h.latest[b].At) })
	return sorted[:min(n, len(sorted))]
}
