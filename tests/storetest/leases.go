package storetest

import (
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/tests/testenv"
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
	s.NotEqual(taken[0].Token, first[0].Token)
	s.NoError(s.store.Release(s.ctx, first[:1]))
	s.Equal(taken, s.ownedBy("b"), "a lost lease cannot be released")

	s.NoError(s.store.Heartbeat(s.ctx, "a", 0, false))
	s.Len(s.claim("b", time.Hour), all)
}

func concurrentClaimsDoNotOverlap(s *suite) {
	var claims errgroup.Group
	for i := range 8 {
		s.NoError(s.store.Heartbeat(s.ctx, strconv.Itoa(i), time.Hour, false))
	}
	for i := range 8 {
		claims.Go(func() error { return s.store.Claim(s.ctx, strconv.Itoa(i), 8) })
	}
	s.NoError(claims.Wait())
	survey := s.survey()
	s.Zero(survey.Owned(""))
	for _, forwarder := range survey.Forwarders {
		s.Contains([]int{0, min(8, len(survey.Partitions))}, survey.Owned(forwarder))
	}
}

func lostLeaseFences(s *suite) {
	records := s.put(testenv.Event("1", "x"))
	old := s.leases
	s.NoError(s.store.Heartbeat(s.ctx, "a", time.Millisecond, false))
	testenv.Eventually(s.T, "the lease has run out", func() bool { return len(s.claim("b", time.Hour)) == len(old) })

	// The database that a failover leaves may lack the owner's last Settle.
	var ahead []relay.Lease
	for _, lease := range s.leases {
		ahead = append(ahead, lease.Next())
	}
	for _, leases := range [][]relay.Lease{old, ahead} {
		_, err := s.store.Load(s.ctx, leases, []relay.Ref{records[0].Ref})
		s.ErrorIs(err, relay.ErrLeaseLost)
		s.ErrorIs(s.store.Settle(s.ctx, leases, []relay.Outcome{outcome(records[0], relay.Delete)}), relay.ErrLeaseLost)
	}
	s.Equal([]string{"x"}, payloads(s.put()))
}

func peersSeeEachOthersState(s *suite) {
	for name, lease := range map[string]time.Duration{"works": time.Hour, "cut off": time.Hour, "crashed": time.Millisecond, "stopped": 0} {
		s.NoError(s.store.Heartbeat(s.ctx, name, time.Hour, name != "cut off"))
		s.NoError(s.store.Heartbeat(s.ctx, name, lease, name == "cut off"))
	}
	testenv.Eventually(s.T, "the lease has run out", func() bool { return len(s.survey().Forwarders) == 2 })
	s.Equal([]string{"cut off"}, s.survey().CutOff)
	s.Equal([]string{"crashed"}, s.survey().Crashed)
}
