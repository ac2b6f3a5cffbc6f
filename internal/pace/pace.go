// Package pace spaces actions out: it limits their rate, sleeps between them, and wakes loops.
package pace

import "time"

// Limiter lets Burst actions come at once, and then one for each Gap. It is not safe for concurrent use.
type Limiter struct {
	Gap   time.Duration
	Burst int
	last  time.Time // when the last action would have come, had all been a Gap apart
}

// Next counts an action, and returns when it may come. That can be in the past.
func (l *Limiter) Next(now time.Time) time.Time {
	l.last = l.last.Add(l.Gap)
	if earliest := now.Add(-l.Gap * time.Duration(l.Burst-1)); l.last.Before(earliest) {
		l.last = earliest
	}
	return l.last
}
