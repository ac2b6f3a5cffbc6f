package storetest

import (
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/internal/testenv"
	"github.com/gormbox/gormbox/outbox"
)

func partitionsHaveOneOwner(s *suite) {
	s.NoError(s.store.Check(s.ctx))
	all := len(s.survey().Partitions)
	first := s.claim("a", time.Hour)
	s.Len(first, all)
	s.Empty(s.claim("A ", time.Hour), "names are bytes")
	s.Equal([]string{"A ", "a"}, s.survey().Forwarders)

	s.NoError(s.store.Release(s.ctx, first[:1]))
	taken := s.claim("b", time.Hour)
	s.Len(taken, 1)
	s.Greater(taken[0].Token, first[0].Token)
	s.NoError(s.store.Release(s.ctx, first[:1]))
	s.Equal(taken, s.ownedBy("b"), "a lost lease cannot be released")

	s.NoError(s.store.Heartbeat(s.ctx, "a", 0))
	s.Len(s.claim("b", time.Hour), all)
}

func concurrentClaimsDoNotOverlap(s *suite) {
	var claims errgroup.Group
	for i := range 8 {
		s.NoError(s.store.Heartbeat(s.ctx, strconv.Itoa(i), time.Hour))
	}
	for i := range 8 {
		claims.Go(func() error { return s.store.Claim(s.ctx, strconv.Itoa(i), 8) })
	}
	s.NoError(claims.Wait())
	for _, partition := range s.survey().Partitions {
		s.NotEmpty(partition.Owner)
		s.EqualValues(1, partition.Token)
	}
}

func lostLeaseFences(s *suite) {
	records := s.put(testenv.Event("1", "x"))
	old := s.leases
	s.NoError(s.store.Heartbeat(s.ctx, "a", time.Millisecond))
	testenv.Eventually(s.T, "the lease has run out", func() bool { return len(s.claim("b", time.Hour)) == len(old) })

	stale, err := s.store.Load(s.ctx, old, []outbox.Ref{records[0].Ref})
	s.NoError(err)
	s.Empty(stale)
	s.ErrorIs(s.store.Settle(s.ctx, old, []outbox.Outcome{outcome(records[0], outbox.Delete)}), outbox.ErrLeaseLost)
	s.Equal([]string{"x"}, payloads(s.put()))
}
