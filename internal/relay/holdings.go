package relay

import (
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
	known    map[Identity]bool // true for a parked event
	draining bool              // it starts no publish, and is released once nothing is known
	lost     bool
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
			h.partitions[lease.Partition] = &partition{Lease: lease, known: map[Identity]bool{}}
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

// shedTo drains the partitions beyond share, and takes away those that are drained.
func (h *holdings) shedTo(share int) (drained []Lease) {
	kept := 0
	for _, id := range slices.Sorted(maps.Keys(h.partitions)) {
		p := h.partitions[id]
		if !p.draining && kept < share {
			kept++
			continue
		}
		if !p.draining {
			p.draining = true
			h.generation++
		}
		if len(p.known) == 0 {
			drained = append(drained, p.Lease)
			delete(h.partitions, id)
		}
	}
	return drained
}

// readable returns the leases of the partitions to read from.
func (h *holdings) readable() []Lease {
	leases := make([]Lease, 0, len(h.partitions))
	for _, p := range h.partitions {
		if !p.draining {
			leases = append(leases, p.Lease)
		}
	}
	return leases
}

// learn makes an event known, and returns its partition.
func (h *holdings) learn(ref *Ref) *partition {
	p := h.partitions[ref.Partition]
	p.known[ref.Identity()] = ref.Parked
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

func (h *holdings) knownParked() map[Identity]bool {
	events := map[Identity]bool{}
	for _, p := range h.partitions {
		for event, parked := range p.known {
			if parked {
				events[event] = true
			}
		}
	}
	return events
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
