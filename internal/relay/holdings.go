package relay

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// holdings is the partitions that a forwarder owns, and the events that it knows in each.
type holdings struct {
	partitions map[int]*partition
	validUntil time.Time // the end of the lease, by this process's clock
	known      int       // in all partitions
	// generation rises whenever a read that is under way, or a listing, may have become unsafe to use.
	generation int
	drained    signal // a partition is ready to go
}

// partition is one lease and the events that were read under it.
type partition struct {
	Lease
	known map[Identity]*topic // with its topic for a parked event, and nil for a pending one
	// A partition that is leaving starts nothing that may be slow, and goes on with the rest while it has slow calls.
	// Without any it is draining: it starts no publish, and is released once nothing is known.
	leaving, draining bool
	slowCalls         int
	lost              bool
}

// withdrawn reports that no publish may start in the partition.
func (p *partition) withdrawn() bool { return p.lost || p.draining }

// among ignores the revision, which the reader may have raised since the leases were read.
func (p *partition) among(leases []Lease) bool {
	return slices.ContainsFunc(leases, func(lease Lease) bool { return lease.Partition == p.Partition && lease.Token == p.Token })
}

// adopt adds the partitions that it does not have yet.
func (h *holdings) adopt(leases []Lease) {
	for _, lease := range leases {
		if h.partitions[lease.Partition] == nil {
			h.partitions[lease.Partition] = &partition{Lease: lease, known: map[Identity]*topic{}}
			h.generation++
		}
	}
}

// lose takes partitions away, with all that is known in them, and counts them.
func (h *holdings) lose(isLost func(*partition) bool) (lost int) {
	for id, p := range h.partitions {
		if isLost(p) {
			p.lost = true
			h.known -= len(p.known)
			delete(h.partitions, id)
			h.generation++
			lost++
		}
	}
	return lost
}

// shedTo has the partitions beyond share leave, and takes away those that are drained. changed reports a new state in any.
func (h *holdings) shedTo(share int) (drained []Lease, changed bool) {
	// Those with slow calls are the first to stay, and those that are leaving already the last.
	rank := func(p *partition) (rank int) {
		if p.slowCalls == 0 {
			rank += 2
		}
		if p.leaving {
			rank++
		}
		return rank
	}
	ranking := slices.SortedFunc(maps.Values(h.partitions), func(a, b *partition) int { return cmp.Or(rank(a)-rank(b), a.Partition-b.Partition) })
	for i, p := range ranking {
		changed = changed || p.leaving != (i >= share)
		p.leaving = i >= share
		h.review(p)
		if p.draining && len(p.known) == 0 {
			drained = append(drained, p.Lease)
			delete(h.partitions, p.Partition)
		}
	}
	return drained, changed
}

// review starts or stops a partition's draining, and reports whether it did.
func (h *holdings) review(p *partition) bool {
	draining := p.leaving && p.slowCalls == 0
	if draining == p.draining {
		return false
	}
	p.draining = draining
	h.generation++
	return true
}

// readable returns the leases of the partitions to read from, and of those among them that are not leaving.
func (h *holdings) readable() (all, staying []Lease) {
	for _, p := range h.partitions {
		if !p.draining {
			all = append(all, p.Lease)
		}
		if !p.leaving {
			staying = append(staying, p.Lease)
		}
	}
	return all, staying
}

// learn makes an event known, and returns its partition.
func (h *holdings) learn(ref *Ref, parkedIn *topic) *partition {
	p := h.partitions[ref.Partition]
	p.known[ref.Identity()] = parkedIn
	h.known++
	return p
}

func (h *holdings) knows(ref Ref) bool {
	p := h.partitions[ref.Partition]
	if p == nil {
		return false
	}
	_, known := p.known[ref.Identity()]
	return known
}

// knownParked returns the parked events that are known, and their number in each topic.
func (h *holdings) knownParked() (events map[Identity]bool, byTopic map[*topic]int) {
	events, byTopic = map[Identity]bool{}, map[*topic]int{}
	for _, p := range h.partitions {
		for event, t := range p.known {
			if t != nil {
				events[event] = true
				byTopic[t]++
			}
		}
	}
	return events, byTopic
}

func (h *holdings) forget(p *partition, event Identity) {
	if p.lost {
		return
	}
	delete(p.known, event)
	h.known--
	if p.draining && len(p.known) == 0 {
		h.drained.raise()
	}
}
