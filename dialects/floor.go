package dialects

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// floorStep is how many events pass before the floor is worth raising.
	floorStep     = 500
	floorInterval = 20 * time.Millisecond
	// floorLifetime bounds the harm of a sequence that was set back by hand.
	floorLifetime = 30 * time.Second
)

// floor lets a scan skip the deleted rows that an old snapshot keeps at the head of the table.
//
// Sequence order is not commit order, so having seen a number proves nothing about lower ones. But a
// transaction that holds a lower one was among the table's writers at that moment. Once all of those have
// ended, the numbers up to there are final, and a scan that finds none of them may start above them for good.
type floor struct {
	mu sync.Mutex
	floorState
}

type floorState struct {
	epoch     string
	since     time.Time
	askedAt   time.Time
	highest   int64 // seen in a scan
	candidate int64 // final once the writers have ended
	writers   []string
	final     int64
	start     [64]int64 // of each partition
}

// floorMark is the floor before one scan.
type floorMark struct {
	epoch        string
	since        time.Time
	start, final int64
}

func (s *Store) markFloor(ctx context.Context, leases []outbox.Lease) (floorMark, error) {
	if s.dialect.Writers == "" {
		return floorMark{}, nil
	}
	f := &s.floor
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) > floorLifetime {
		f.floorState = floorState{since: time.Now()}
	}
	if f.highest-f.final >= floorStep && time.Since(f.askedAt) >= floorInterval {
		var epoch, writers string
		table := s.sql.Expand("{events}")
		if err := s.pool(ctx).each([]any{&epoch, &writers}, nil, "SELECT "+s.dialect.Epoch+", ("+s.dialect.Writers+")", table, table); err != nil {
			f.floorState = floorState{}
			return floorMark{}, err
		}
		f.observe(epoch, strings.FieldsFunc(writers, func(r rune) bool { return r == ',' }))
	}
	mark := floorMark{epoch: f.epoch, since: f.since, start: math.MaxInt64, final: f.final}
	for _, lease := range leases {
		mark.start = min(mark.start, f.start[lease.Partition])
	}
	return mark, nil
}

func (f *floorState) observe(epoch string, writers []string) {
	if epoch != f.epoch {
		*f = floorState{epoch: epoch, since: time.Now()}
		return
	}
	f.askedAt = time.Now()
	if len(writers) == 0 {
		f.candidate = f.highest
	}
	// Preparing a transaction changes its name.
	if slices.ContainsFunc(writers, func(writer string) bool { return writer == "prepared" || slices.Contains(f.writers, writer) }) {
		return
	}
	f.final, f.candidate, f.writers = f.candidate, f.highest, writers
}

func (f *floor) raise(mark floorMark, scan outbox.Scan, found []outbox.Ref, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.floorState = floorState{} // The server may have crashed.
	}
	if !mark.since.Equal(f.since) {
		return
	}
	start := mark.final + 1
	if len(found) > 0 {
		start = min(start, found[0].Seq)
		f.highest = max(f.highest, found[len(found)-1].Seq)
	}
	if len(scan.Except) == 0 && mark.final > 0 {
		for _, lease := range scan.Leases {
			f.start[lease.Partition] = max(f.start[lease.Partition], start)
		}
	}
}
