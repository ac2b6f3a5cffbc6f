package relay

import (
	"slices"
	"time"
)

const (
	// peerGrace is how long a peer has to find that it is cut off too. So when all are, no partition moves.
	peerGrace = 2 * time.Second
	// drainGrace is how long it then waits for its publishes in flight, which may hang.
	drainGrace = 2 * time.Second
	// A forwarder that is cut off stays away twice as long each time.
	shortestAbsence, longestAbsence = 30 * time.Second, 10 * time.Minute
	// shortestStay is how long one stays that came back because no peer worked.
	shortestStay = 10 * time.Second
	// A new forwarder waits for a part of the lease, which doubles with each recent crash of any forwarder: names need not last.
	probationPart, maxCountedCrashes = 5, 6
)

// absence keeps a forwarder from taking a share for as long as it is in doubt and a peer works: when it is new,
// since it may crash again at once, and after it was cut off from the broker. The zero value is that of a new one.
type absence struct {
	over       bool
	until      time.Time
	length     time.Duration // of the last one after it was cut off
	outdoneAt  time.Time     // since when it is cut off and a peer is not
	staysUntil time.Time
}

func hasWorkingPeer(survey Survey, name string) bool {
	return slices.ContainsFunc(survey.Forwarders, func(peer string) bool { return peer != name && !slices.Contains(survey.CutOff, peer) })
}

// review reports whether the absence is over and, if so, whether its time was up.
func (a *absence) review(survey Survey, name string, lease time.Duration, now time.Time) (over, timeIsUp bool) {
	if a.until.IsZero() {
		a.until = now.Add(lease / probationPart << min(len(survey.Crashed), maxCountedCrashes))
	}
	timeIsUp = !now.Before(a.until)
	a.over = timeIsUp || !hasWorkingPeer(survey, name)
	if a.over && !timeIsUp && a.length > 0 {
		a.staysUntil = now.Add(shortestStay)
	}
	return a.over, timeIsUp
}

// leavingFor returns for how long a forwarder has been on its way out, or a negative time.
// outdone says that it is cut off and a peer is not.
func (a *absence) leavingFor(outdone bool, now time.Time) time.Duration {
	if !outdone || now.Before(a.staysUntil) {
		a.outdoneAt = time.Time{}
		return -1
	}
	if a.outdoneAt.IsZero() {
		a.outdoneAt = now
	}
	return now.Sub(a.outdoneAt) - peerGrace
}

func (a *absence) begin(now time.Time) {
	length := shortestAbsence
	if now.Sub(a.until) < longestAbsence {
		length = min(max(2*a.length, shortestAbsence), longestAbsence)
	}
	*a = absence{until: now.Add(length), length: length}
}
