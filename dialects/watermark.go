package dialects

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

const (
	// watermarkStep is how many events pass before the watermark is worth raising.
	watermarkStep     = 500
	watermarkInterval = 20 * time.Millisecond
	// watermarkLifetime is how often a scan starts at the very head all the same.
	watermarkLifetime = 30 * time.Second
	// tripwire is how far below the watermark a scan starts. A sequence that was set back
	// and has caught up since the last scan has left events there.
	tripwire = 1024
	// refutation is the size in the row by which a scan reports that its mark does not hold.
	refutation = -1
)

// watermark lets a scan skip the deleted rows that an old snapshot keeps at the head of the table.
//
// Sequence order is not commit order, so having seen a number proves nothing about lower ones. But a
// transaction that holds a lower one was among the table's writers at that moment. Once all of those have
// ended, the numbers up to there are final, and a scan that finds none of them may start above them.
//
// That is true of one incarnation of the server, and of a sequence that only rises. Every scan tests both.
type watermark struct {
	mu sync.Mutex
	watermarkState
}

type watermarkState struct {
	incarnation string
	since       time.Time // the last reset
	askedAt     time.Time // for the writers
	highest     int64     // seen in a scan
	candidate   int64     // final once the writers have ended
	writers     []string
	final       int64
	start       [sqldialect.MaxPartitions]int64
}

// scanMark is the watermark before one scan. The zero value skips nothing.
type scanMark struct {
	incarnation           string
	since                 time.Time
	start, final, highest int64
}

// lowest returns the position at which the scan starts.
func (m scanMark) lowest() int64 {
	if m.start <= 0 {
		return math.MinInt64
	}
	return m.start - tripwire
}

// refutedBy reports whether a scan's result shows that events may lie below the mark.
func (m scanMark) refutedBy(found []relay.Ref) bool {
	return m.incarnation != "" && slices.ContainsFunc(found, func(ref relay.Ref) bool {
		return ref.Size == refutation || m.start > 0 && ref.Seq < m.start
	})
}

// markFor returns the mark for a scan, and first asks for the table's writers if that may raise it.
func (s *internals) markFor(ctx context.Context, leases []relay.Lease) scanMark {
	sequence := s.dialect.Sequence
	if sequence == nil {
		return scanMark{}
	}
	if question, worthIt := s.watermark.ask(time.Now()); worthIt {
		var incarnation, writers string
		err := s.pool(ctx).each([]any{&incarnation, &writers}, nil,
			"SELECT "+sequence.Incarnation+", "+sequence.Writers, s.eventsTable(), s.eventsTable())
		if err != nil { // A hardened server may hide them. Scans are correct without a watermark.
			s.watermark.suspend(time.Now())
		} else {
			s.watermark.observe(question, incarnation, strings.FieldsFunc(writers, func(r rune) bool { return r == ',' }))
		}
	}
	return s.watermark.mark(leases)
}

// question is a request for the table's writers.
type question struct {
	at      time.Time
	highest int64 // seen before it
}

func (w *watermark) ask(now time.Time) (q question, worthIt bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Sub(w.since) > watermarkLifetime {
		w.watermarkState = watermarkState{since: now}
	}
	if w.highest-w.final < watermarkStep || now.Sub(w.askedAt) < watermarkInterval {
		return question{}, false
	}
	w.askedAt = now
	return question{now, w.highest}, true
}

// observe takes the answer to a question, unless a later one has been asked.
func (w *watermark) observe(q question, incarnation string, writers []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !q.at.Equal(w.askedAt) {
		return
	}
	if incarnation != w.incarnation {
		w.watermarkState = watermarkState{incarnation: incarnation, since: q.at}
		return
	}
	if len(writers) == 0 {
		w.candidate = q.highest
	}
	// Preparing a transaction changes its name, so a prepared one may be any of the earlier writers.
	stillOpen := func(writer string) bool {
		return writer == sqldialect.PreparedWriter || slices.Contains(w.writers, writer)
	}
	if !slices.ContainsFunc(writers, stillOpen) {
		w.final, w.candidate, w.writers = w.candidate, q.highest, writers
	}
}

func (w *watermark) reset(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watermarkState = watermarkState{since: now}
}

// suspend does without the watermark for one lifetime.
func (w *watermark) suspend(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watermarkState = watermarkState{since: now, askedAt: now.Add(watermarkLifetime)}
}

func (w *watermark) mark(leases []relay.Lease) scanMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	mark := scanMark{incarnation: w.incarnation, since: w.since, start: math.MaxInt64, final: w.final, highest: w.highest}
	for _, lease := range leases {
		mark.start = min(mark.start, w.start[lease.Partition])
	}
	return mark
}

// raise moves the scanned partitions' starts up to the first event that was found, or past all that was final.
func (w *watermark) raise(mark scanMark, scan relay.Scan, found []relay.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !mark.since.Equal(w.since) {
		return
	}
	start := mark.final + 1
	if len(found) > 0 {
		start = min(start, found[0].Seq)
		w.highest = max(w.highest, found[len(found)-1].Seq)
	}
	if len(scan.Except) == 0 && mark.final > 0 {
		for _, lease := range scan.Leases {
			w.start[lease.Partition] = max(w.start[lease.Partition], start)
		}
	}
}
