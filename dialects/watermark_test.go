package dialects

import (
	"math"
	"testing"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

// scanner plays a store that scans partition 0.
type scanner struct {
	watermark
	now time.Time
}

var partitionZero = []relay.Lease{{}}

// newScanner has seen the position 5000 on the server "a".
func newScanner() *scanner {
	s := &scanner{now: time.Now()}
	for range 2 {
		s.scan("a", nil, 5000)
	}
	return s
}

// scan meets a server with open writers, finds events, and returns where the next scan of the partition starts.
func (s *scanner) scan(incarnation string, writers []string, found ...int64) int64 {
	s.now = s.now.Add(watermarkInterval)
	if q, worthIt := s.ask(s.now); worthIt {
		s.observe(q, incarnation, writers)
	}
	var refs []relay.Ref
	for _, seq := range found {
		refs = append(refs, relay.Ref{Seq: seq})
	}
	s.raise(s.mark(partitionZero), relay.Scan{Leases: partitionZero}, refs)
	return s.mark(partitionZero).start
}

func TestWatermarkStopsAtTheFirstEvent(t *testing.T) {
	s := newScanner()
	equal(t, 4000, s.scan("a", nil, 4000))
	equal(t, 5001, s.scan("a", nil))
	equal(t, 5001-tripwire, s.mark(partitionZero).lowest())
	equal(t, math.MinInt64, s.mark([]relay.Lease{{}, {Partition: 1}}).lowest())
}

func TestWatermarkWaitsForEarlierWritersOnly(t *testing.T) {
	s := newScanner()
	equal(t, 0, s.scan("a", []string{"early"}))
	equal(t, 0, s.scan("a", []string{"early", "late"}))
	equal(t, 0, s.scan("a", []string{sqldialect.PreparedWriter}))
	equal(t, 5001, s.scan("a", []string{"late"}))
}

func TestWatermarkStartsAgain(t *testing.T) {
	for name, event := range map[string]func(*scanner){
		"on another server":  func(s *scanner) { s.scan("b", nil) },
		"after its lifetime": func(s *scanner) { s.now = s.now.Add(watermarkLifetime) },
		"when it is reset":   func(s *scanner) { s.reset(s.now) },
		"when it is hidden":  func(s *scanner) { s.suspend(s.now) },
	} {
		s := newScanner()
		equal(t, 5001, s.scan("a", nil, 6000), name)
		stale := s.mark(partitionZero)
		event(s)
		equal(t, 0, s.scan("a", nil), name)
		s.raise(stale, relay.Scan{Leases: partitionZero}, nil)
		equal(t, 0, s.mark(partitionZero).start, name)
	}
}

func TestScanWithExceptionsRaisesNoWatermark(t *testing.T) {
	s := newScanner()
	s.scan("a", nil, 10)
	s.raise(s.mark(partitionZero), relay.Scan{Leases: partitionZero, Except: []int64{7}}, nil)
	equal(t, 10, s.mark(partitionZero).start)
}

func TestMarkIsRefuted(t *testing.T) {
	mark := scanMark{incarnation: "a", start: 5001}
	equal(t, false, mark.refutedBy([]relay.Ref{{Seq: 5001}}))
	equal(t, true, mark.refutedBy([]relay.Ref{{Seq: 5000}}))
	equal(t, true, mark.refutedBy([]relay.Ref{{Seq: 6000}, {Size: refutation}}))
}

func equal[T comparable](t *testing.T, want, got T, about ...any) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v %v", got, want, about)
	}
}
