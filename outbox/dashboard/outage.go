package dashboard

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// patience is how long the database can keep a page waiting.
	patience = 4 * time.Second
	// probeInterval is part of that time.
	probeInterval = 500 * time.Millisecond
)

var errNoAnswer = errors.New("the database did not answer in time")

// await returns when ctx ends, even if a driver does not.
func await(ctx context.Context, work func() (page, error)) (page, error) {
	var (
		p        page
		err      error
		panicked error
		done     = make(chan struct{})
	)
	go func() {
		defer close(done)
		defer func() {
			if value := recover(); value != nil {
				panicked = fmt.Errorf("%v\n%s", value, debug.Stack())
			}
		}()
		p, err = work()
	}()
	select {
	case <-ctx.Done():
		return page{}, context.Cause(ctx)
	case <-done:
		if panicked != nil {
			panic(panicked) // The server recovers only in the request's own goroutine.
		}
		return p, err
	}
}

func briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, errNoAnswer)
}

// whileAnswering is for work on any number of events. Its context ends once the database leaves a small query unanswered.
func (d *Dashboard) whileAnswering(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			if !pace.Sleep(ctx, probeInterval) {
				return
			}
			alarm := time.AfterFunc(patience-probeInterval, func() { cancel(errNoAnswer) })
			_, _ = d.admin.List(ctx, outbox.Filter{State: outbox.Dead}, 0, 1) // An error is an answer too, and the work gets its own.
			alarm.Stop()
		}
	}()
	return ctx, func() { cancel(nil) }
}

// logFailure has the text that pages leave out. Open pages keep asking, so it logs once in a while.
func (d *Dashboard) logFailure(err error) {
	const interval = 10 * time.Second
	last, now := d.lastLogged.Load(), time.Now()
	if !errors.Is(err, context.Canceled) && now.Sub(time.Unix(0, last)) > interval && d.lastLogged.CompareAndSwap(last, now.UnixNano()) {
		d.config.Logger.Error("dashboard: a query failed", "error", err)
	}
}
