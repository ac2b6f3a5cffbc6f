package journal

import (
	"bytes"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"weak"
)

// Tracker finds the events that one test loses, without waiting for the garbage collector. Other tests may run beside it.
type Tracker struct {
	goroutine string
	// own were recorded by the test's goroutine, or by one that it started. Any test may be behind a stray, as with a server's goroutine.
	own, strays []*Origin
}

var (
	tracking atomic.Bool
	trackers struct {
		sync.Mutex
		running []*Tracker
	}
)

// Track starts a tracker for the calling goroutine.
func Track() *Tracker {
	t := &Tracker{goroutine: currentGoroutine().id}
	trackers.Lock()
	defer trackers.Unlock()
	trackers.running = append(trackers.running, t)
	tracking.Store(true)
	return t
}

// Stop returns the events that nothing has accounted for. A stray counts only if it is garbage, as another test may yet store it.
func (t *Tracker) Stop() (lost []*Origin) {
	trackers.Lock()
	trackers.running = slices.DeleteFunc(trackers.running, func(other *Tracker) bool { return other == t })
	tracking.Store(len(trackers.running) > 0)
	trackers.Unlock()
	if len(t.strays) > 0 {
		runtime.GC()
	}
	t.strays = slices.DeleteFunc(t.strays, func(o *Origin) bool { return !o.collected() })
	return slices.DeleteFunc(append(t.own, t.strays...), func(o *Origin) bool { return o.accounted.Load() })
}

func track[M any](e *Entry[M], origin *Origin) {
	if !tracking.Load() {
		return
	}
	entry, g := weak.Make(e), currentGoroutine()
	origin.collected = func() bool { return entry.Value() == nil }
	trackers.Lock()
	defer trackers.Unlock()
	for _, t := range trackers.running {
		switch {
		case t.goroutine == g.id, t.goroutine == g.parent:
			t.own = append(t.own, origin)
		case !g.isTest:
			t.strays = append(t.strays, origin)
		}
	}
}

type goroutine struct {
	id, parent string
	isTest     bool
}

// A stack trace is the only place where the runtime names goroutines.
var (
	ownID    = regexp.MustCompile(`^goroutine (\d+)`)
	parentID = regexp.MustCompile(`\ncreated by .* in goroutine (\d+)`)
)

func currentGoroutine() goroutine {
	stack := debug.Stack()
	find := func(pattern *regexp.Regexp) string {
		if match := pattern.FindSubmatch(stack); match != nil {
			return string(match[1])
		}
		return ""
	}
	return goroutine{id: find(ownID), parent: find(parentID), isTest: bytes.Contains(stack, []byte("\ntesting.tRunner("))}
}
