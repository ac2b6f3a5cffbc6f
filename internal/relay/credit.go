package relay

import (
	"math"
	"time"
)

var (
	// queuePace is that of a retry queue, and newPace that of the new events of a topic that is down.
	queuePace = retryPace{perSecond: 16, round: 4, burst: 8}
	newPace   = retryPace{perSecond: 8, round: 1, burst: 8}
)

// maxTroubledTopics is how many topics that keep failing have the full pace. More of them share as much.
const maxTroubledTopics = 8

// retryPace is how a credit grows by itself: up to burst. Less than round is not worth a read.
type retryPace struct{ perSecond, round, burst float64 }

// among returns a troubled topic's part of the pace.
func (p retryPace) among(troubled int) retryPace {
	part := min(1, maxTroubledTopics/float64(troubled))
	return retryPace{perSecond: p.perSecond * part, round: max(1, p.round*part), burst: max(1, p.burst*part)}
}

// credit is how many parked events may be tried. Each takes one, and gives two back unless it fails again.
// So a queue that fails is probed at a steady pace, and one that works doubles its speed with each round.
// The zero value has a full burst.
type credit struct {
	events float64
	at     time.Time
}

// troubledCredit returns the first credit of the nth topic that keeps failing. Where they share the pace, each starts with
// another fraction of a try. Otherwise all would be tried at once, and then none for a long time.
func troubledCredit(n int) credit {
	if n <= maxTroubledTopics {
		return credit{}
	}
	_, fraction := math.Modf(float64(n) * math.Phi) // These spread evenly, however many there are.
	return credit{events: fraction, at: time.Now()}
}

// available returns the credit, or else the time until there is some.
func (c *credit) available(p retryPace, now time.Time) (events int, wait time.Duration) {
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

func (c *credit) earn(events, limit int) {
	c.events = max(c.events, min(c.events+float64(events), float64(limit)))
}
