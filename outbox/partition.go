package outbox

import (
	"maps"
	"slices"
	"time"
)

// partition is one lease and the events that were read under it.
type partition struct {
	Lease
	lanes    map[Key]*lane
	known    map[Identity]bool // true for a parked event
	draining bool              // it starts no publish, and is released once nothing is known
	lost     bool
}

// own replaces the set of leases with the store's.
func (s *scheduler) own(leases []Lease, validUntil time.Time, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.generation
	s.loseWhere(func(p *partition) bool { return !p.among(leases) })
	for _, lease := range leases {
		if s.partitions[lease.Partition] == nil {
			s.partitions[lease.Partition] = &partition{Lease: lease, lanes: map[Key]*lane{}, known: map[Identity]bool{}}
			s.generation++
		}
	}
	s.validUntil = validUntil
	if due || s.generation != before {
		s.lookAtParked(time.Now())
	}
	s.spawn()
}

// among ignores the revision, which the reader may have raised since the leases were read.
func (p *partition) among(leases []Lease) bool {
	return slices.ContainsFunc(leases, func(lease Lease) bool { return lease.Partition == p.Partition && lease.Token == p.Token })
}

// giveUp drops all that was read under leases which the store has refused. The next survey brings back those that still hold.
func (s *scheduler) giveUp(leases []Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseWhere(func(p *partition) bool { return p.among(leases) })
	s.resurvey.raise()
}

func (s *scheduler) loseWhere(isLost func(*partition) bool) {
	lost := 0
	for id, p := range s.partitions {
		if isLost(p) {
			p.lost = true
			s.known -= len(p.known)
			delete(s.partitions, id)
			lost++
		}
	}
	if lost > 0 {
		s.withdraw()
		s.log.Warn("outbox: the lease ran out, or the database went back in time; events in flight may be delivered again", "partitions", lost)
	}
}

// shedTo drains the partitions beyond share, and gives up those that are drained.
func (s *scheduler) shedTo(share int) (drained []Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.partitions)) {
		p := s.partitions[id]
		if !p.draining {
			if share--; share >= 0 {
				continue
			}
			p.draining = true
			s.withdraw()
		}
		if len(p.known) == 0 {
			drained = append(drained, p.Lease)
			delete(s.partitions, id)
		}
	}
	return drained
}

// leases returns the partitions to read from.
func (s *scheduler) leases() []Lease {
	leases := make([]Lease, 0, len(s.partitions))
	for _, p := range s.partitions {
		if !p.draining {
			leases = append(leases, p.Lease)
		}
	}
	return leases
}

func (s *scheduler) isKnown(ref Ref) bool {
	p := s.partitions[ref.Partition]
	if p == nil {
		return false
	}
	_, known := p.known[ref.Identity()]
	return known
}

// withdraw stops the publishes of a partition that has become lost or draining. Those in flight go on.
func (s *scheduler) withdraw() {
	s.generation++
	ready := s.ready
	s.ready = nil
	for _, l := range ready {
		s.makeReady(l)
	}
}
