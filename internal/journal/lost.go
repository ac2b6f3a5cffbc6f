package journal

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
)

// Origin says where an event comes from. It outlives the event's entry.
type Origin struct {
	Event  string
	caller [1]uintptr
	// accounted says that a write has taken the event or returned an error, or that the application has dealt with it.
	accounted atomic.Bool
	collected func() bool // only under a Tracker
}

// Place returns the file and the line of the call to Record.
func (o *Origin) Place() string {
	frame, _ := runtime.CallersFrames(o.caller[:]).Next()
	return fmt.Sprintf("%s:%d", frame.File, frame.Line)
}

// watch reports its entry if that is garbage-collected while it is not accounted for.
type watch struct {
	origin  *Origin
	cleanup runtime.Cleanup
}

func (w *watch) setAccounted(accounted bool) {
	if w.origin != nil {
		w.origin.accounted.Store(accounted)
	}
}

func (w *watch) end() {
	if w.origin != nil {
		w.origin.accounted.Store(true)
		w.cleanup.Stop()
		*w = watch{}
	}
}

// Watch has the entry reported if it is lost: garbage-collected before any write has taken it or failed on it.
// Only Record may call it, and directly.
func (e *Entry[M]) Watch(event string) {
	origin := &Origin{Event: event}
	runtime.Callers(3, origin.caller[:]) // It skips itself, Watch and Record.
	e.watch = watch{origin, runtime.AddCleanup(e, reportLost, origin)}
	track(e, origin)
}

// LeftBehind notes that a write has not taken the entry. Unless an error tells the application so, the entry can be lost.
func (e *Entry[M]) LeftBehind(failure error) {
	if e.AwaitsWrite() {
		e.watch.setAccounted(failure != nil)
	}
}

// Unwatch is for an entry that a test has looked at in place of a write.
func (e *Entry[M]) Unwatch() { e.watch.end() }

var (
	lostEvents   atomic.Int64
	warnedPlaces sync.Map
)

// Lost counts the lost events of this process.
func Lost() int64 { return lostEvents.Load() }

func reportLost(origin *Origin) {
	if origin.accounted.Load() {
		return
	}
	lostEvents.Add(1)
	place := origin.Place()
	if _, warned := warnedPlaces.LoadOrStore(place, nil); !warned {
		// A slow log handler must not hold up the runtime's other cleanups.
		go slog.Warn("gormbox: an event was recorded and never stored; write its entity, hand that to the write with gormplugin.For, "+
			"or call ClearEvents", "event_type", origin.Event, "recorded_at", place)
	}
}
