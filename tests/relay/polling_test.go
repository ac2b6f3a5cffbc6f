package relay_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/storetest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// countedScans takes a while for each scan from the head.
type countedScans struct {
	*storetest.Fake
	headTakes time.Duration
	fromHead  atomic.Int64
}

func (s *countedScans) Scan(ctx context.Context, scan relay.Scan) ([]relay.Ref, error) {
	if scan.Above == 0 {
		s.fromHead.Add(1)
		time.Sleep(s.headTakes)
	}
	return s.Fake.Scan(ctx, scan)
}

func TestCommitsShareScansAndCauseNoPolls(t *testing.T) {
	for gap, most := range map[time.Duration]int64{20 * time.Millisecond: 55, time.Millisecond: 125} {
		synctest.Test(t, func(t *testing.T) {
			store, sink := &countedScans{Fake: storetest.NewFake()}, &testenv.Sink{}
			testenv.Relay(t, store, sink, outbox.RelayConfig{})
			time.Sleep(3 * time.Second)
			before, events := store.fromHead.Load(), int(time.Second/gap)
			for n := range events {
				store.Begin(testenv.Event(strconv.Itoa(n), "x"))(true)
				time.Sleep(gap)
				require.GreaterOrEqual(t, len(sink.Messages()), n+1-int(11*time.Millisecond/gap))
			}
			require.Less(t, store.fromHead.Load()-before, most)
		})
	}
}

func TestASlowHeadIsSparedWhileNothingIsNewAndALateCommitStillArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, sink := &countedScans{Fake: storetest.NewFake(), headTakes: time.Second}, &testenv.Sink{}
		commitLate := store.Begin(testenv.Event("late", "x"))
		require.NoError(t, store.Put(t.Context(), testenv.Event("first", "x")))
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		time.Sleep(time.Minute)
		require.Less(t, store.fromHead.Load(), int64(9))
		commitLate(false)
		time.Sleep(13 * time.Second)
		require.Len(t, sink.Messages(), 2)
		store.Begin(testenv.Event("new", "x"))(false)
		time.Sleep(2200 * time.Millisecond)
		require.Len(t, sink.Messages(), 3)
	})
}
