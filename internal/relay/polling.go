package relay

import (
	"time"

	"github.com/gormbox/gormbox/internal/pace"
)

const (
	// shortestPoll is the pause between polls while events flow.
	shortestPoll = 5 * time.Millisecond
	// After a burst, scans that find events are so far apart. Each costs the database about as much as a hundred events do.
	scanGap, scanBurst = 10 * time.Millisecond, 16
	// At thousands of events a second, where the writers need the database most, they are up to maxGaps times as far apart.
	eventsPerGap, maxGaps = 32, 3
	// restFactor keeps slow reads that find nothing to a fifth of the time. After a quick one, a rest would only delay a commit's scan.
	restFactor  = 4
	longestRest = time.Second
	slowScan    = 2 * time.Millisecond
	// slowHead is the time of an empty scan that has to pass the deleted rows which an old snapshot keeps.
	slowHead = 50 * time.Millisecond
)

// polling decides when the reader scans for pending events.
type polling struct {
	longestPause time.Duration
	// wanted says that there is a reason to scan, and announced that it was a commit in this process.
	wanted, announced bool
	// lastSurprise is when events were last found that no such commit had announced. Only these make the polls quick.
	lastSurprise time.Time
	nextPoll     time.Time
	notBefore    time.Time
	limiter      pace.Limiter
	// Until peekUntil, a poll first looks whether anything lies above the highest position so far.
	peekUntil time.Time
	highest   int64
}

func newPolling(longestPause time.Duration) polling {
	return polling{longestPause: longestPause, lastSurprise: time.Now(), limiter: pace.Limiter{Gap: scanGap, Burst: scanBurst}}
}

// pause returns the time until the next scan.
func (p *polling) pause() time.Duration {
	if !p.wanted && p.nextPoll.After(p.notBefore) {
		return time.Until(p.nextPoll)
	}
	return time.Until(p.notBefore)
}

func (p *polling) mustPeekFirst() bool { return !p.wanted && time.Now().Before(p.peekUntil) }

// scanned takes the events that a scan has found and that were not known. inBacklog says that there may be more.
func (p *polling) scanned(start time.Time, found []Ref, inBacklog bool) {
	now := time.Now()
	took := now.Sub(start)
	p.notBefore = start.Add(time.Millisecond)
	if len(found) > 0 {
		p.highest = found[len(found)-1].Seq
		if !p.announced {
			p.lastSurprise = now
		}
		if !inBacklog {
			for range min(1+len(found)/eventsPerGap, maxGaps) {
				p.notBefore = p.limiter.Next(start)
			}
		}
	} else if took > slowScan {
		p.notBefore = start.Add(min(took*(1+restFactor), longestRest))
		if took > slowHead && p.highest > 0 {
			p.peekUntil = now.Add(10 * took)
		}
	}
	p.wanted, p.announced = false, false
	p.planPoll(now)
}

func (p *polling) planPoll(now time.Time) {
	p.nextPoll = now.Add(min(max(now.Sub(p.lastSurprise)/8, shortestPoll), p.longestPause))
}
