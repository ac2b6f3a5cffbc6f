package relay

import "time"

// Retries that fail are paced, for each queue and for all that are in doubt together. Those that succeed are not.
var (
	queuePace = pace{perSecond: 16, round: 4, burst: 8}
	totalPace = pace{perSecond: 200, round: 8, burst: 64}
)

// pace is how a credit grows by itself: up to burst. Less than round is not worth a read.
type pace struct{ perSecond, round, burst float64 }

// credit is how many parked events may be tried. Each takes one, and gives two back unless it fails again.
// So a queue that fails is probed at a steady pace, and one that works doubles its speed with each round.
// The zero value has a full burst.
type credit struct {
	events float64
	at     time.Time
}

// available returns the credit, or else the time until there is some.
func (c *credit) available(p pace, now time.Time) (events int, wait time.Duration) {
	if c.events < p.burst {
		c.events = min(p.burst, c.events+now.Sub(c.at).Seconds()*p.perSecond)
	}
	c.at = now
	if c.events < p.round {
		return 0, time.Millisecond + time.Duration((p.round-c.events)/p.perSecond*float64(time.Second))
	}
	return int(c.events), 0
}

func (c *credit) spend() { c.events-- }

func (c *credit) earn(limit int) { c.events = max(c.events, min(c.events+2, float64(limit))) }
