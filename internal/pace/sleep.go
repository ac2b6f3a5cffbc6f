package pace

import (
	"context"
	"time"
)

// Sleep waits for a pause or the end of ctx, and reports whether the whole pause has passed.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

// Raise signals on a channel without waiting. In a channel with room for one, two signals count as one.
func Raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
