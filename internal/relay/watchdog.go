package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// A call to the store gets the shortest timeout, unless calls of its kind have needed more.
	shortestTimeout, longestTimeout = 10 * time.Second, 5 * time.Minute
	// failureMemory is how long a failure counts when the call is not tried again. It is above every backoff.
	failureMemory = 5 * time.Second
)

var errDatabaseAway = errors.New("the database has stopped answering")

// job is a kind of call to the store, in words that follow "cannot".
type job string

// watchdog bounds the calls to the store, and remembers which kinds fail.
type watchdog struct {
	mu   sync.Mutex
	jobs map[job]*jobHealth
	// away is closed, and replaced, when the database is found to be away.
	away chan struct{}
}

type jobHealth struct {
	timeout                   time.Duration
	running                   int
	err                       error // of the last call
	firstFailure, lastFailure time.Time
}

func (h *jobHealth) failing() bool {
	return h.err != nil && (h.running > 0 || time.Since(h.lastFailure) < failureMemory)
}

// watch makes a call, and returns when that does, when its time is up or when ctx ends.
// It does not rely on the driver to heed a context.
func watch[T any](ctx context.Context, w *watchdog, j job, call func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	start := time.Now()
	timeout, away := w.begin(j)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		value, err := call(ctx)
		done <- result{value, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-away:
		r.err = errDatabaseAway
	case <-ctx.Done():
		r.err = fmt.Errorf("the database gave no answer in %v: %w", time.Since(start).Round(100*time.Millisecond), ctx.Err())
	}
	w.end(j, time.Since(start), r.err)
	return r.value, r.err
}

func (w *watchdog) begin(j job) (timeout time.Duration, away <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jobs[j] == nil {
		w.jobs[j] = &jobHealth{timeout: shortestTimeout}
	}
	w.jobs[j].running++
	return w.jobs[j].timeout, w.away
}

func (w *watchdog) end(j job, took time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.jobs[j]
	h.running--
	if !errors.Is(err, errDatabaseAway) {
		h.timeout = min(max(2*took, h.timeout*3/4, shortestTimeout), longestTimeout)
	}
	if errors.Is(err, ErrLeaseLost) || errors.Is(err, ErrGone) { // These are answers.
		err = nil
	}
	if err != nil {
		h.lastFailure = time.Now()
	}
	if h.err == nil {
		h.firstFailure = h.lastFailure
	}
	h.err = err
}

// trouble returns the errors of those among jobs that have been failing for at least so long.
func (w *watchdog) trouble(atLeast time.Duration, jobs ...job) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, j := range jobs {
		if h := w.jobs[j]; h != nil && h.failing() && h.lastFailure.Sub(h.firstFailure) >= atLeast {
			err = errors.Join(err, fmt.Errorf("cannot %s: %w", j, h.err))
		}
	}
	return err
}

// excuse puts the failures so far down to a database that is away: they say nothing of the jobs themselves.
// If it was silent, the calls under way are given up too, as their connections are likely to stay so.
func (w *watchdog) excuse(silent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if silent {
		close(w.away)
		w.away = make(chan struct{})
	}
	for _, h := range w.jobs {
		h.timeout, h.firstFailure = shortestTimeout, h.lastFailure
	}
}
