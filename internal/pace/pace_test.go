package pace

import (
	"testing"
	"time"
)

func TestABurstAndThenASteadyPace(t *testing.T) {
	l, now := Limiter{Gap: time.Second, Burst: 3}, time.Now()
	for range 2 {
		for _, want := range []time.Duration{0, 0, 0, time.Second, 2 * time.Second} {
			if wait := max(0, l.Next(now).Sub(now)); wait != want {
				t.Fatalf("it waits %v, not %v", wait, want)
			}
		}
		now = now.Add(time.Hour)
	}
}
