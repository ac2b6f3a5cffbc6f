package relay

const (
	// weightUnit is the size at which an event counts as one more. It bounds rows and bytes in one number.
	weightUnit      = 4 << 10
	batchesInBuffer = 4
	smallestQuota   = 16
)

// buffer accounts for the events in memory, and shares the room among keys so that a slow one cannot take it all.
type buffer struct {
	batch, capacity int
	total           int
	byHash          map[int64]int
	picked          map[int64]int // by hash, during a pick
	// What the last pick lacked: room in all, or room for these keys until they are down to refillAt.
	full        bool
	keysAtQuota map[int64]bool
	refillAt    int
}

func newBuffer(batch int) buffer {
	return buffer{batch: batch, capacity: batchesInBuffer * batch, byHash: map[int64]int{}, picked: map[int64]int{}}
}

func (r Ref) weight() int { return 1 + r.Size/weightUnit }

func (b *buffer) add(ref Ref) {
	b.total += ref.weight()
	b.byHash[ref.Hash] += ref.weight()
}

// remove reports whether it made the room that the last pick lacked.
func (b *buffer) remove(ref Ref) bool {
	b.total -= ref.weight()
	held := b.byHash[ref.Hash] - ref.weight()
	if held == 0 {
		delete(b.byHash, ref.Hash)
	} else {
		b.byHash[ref.Hash] = held
	}
	if !b.hasRoom() {
		return false
	}
	wasFull := b.full
	b.full = false
	reachedRefill := held <= b.refillAt && held+ref.weight() > b.refillAt
	return wasFull || reachedRefill && b.keysAtQuota[ref.Hash]
}

func (b *buffer) hasRoom() bool { return b.total <= b.capacity-b.batch }

// exhausted reports that nothing more should be read. Unless the workers are
// all busy, there is a reserve for keys with nothing in memory.
func (b *buffer) exhausted(workersBusy bool) bool {
	if b.hasRoom() || !workersBusy && b.total < 2*b.capacity {
		return false
	}
	b.full = true
	return true
}

// listing holds events that were found and are not loaded yet: of each key, the next in order.
type listing struct {
	refs []Ref
	// keysAtQuota, if not nil, has the hash of every ref: the last pick found room for none of them.
	keysAtQuota map[int64]bool
}

func (l *listing) extend(refs []Ref) {
	switch {
	case len(l.refs) == 0:
		*l = listing{refs: refs}
	case len(refs) > 0:
		*l = listing{refs: append(l.refs, refs...)}
	}
}

// pick takes the next batch out of a listing. The batch holds a prefix of each key's events.
// Keys at their quota are refilled together, once one of them is down to half its quota. That keeps the reads large.
func (b *buffer) pick(from *listing) (batch []Ref) {
	quota := max(smallestQuota, b.capacity/2/max(1, len(b.byHash)))
	b.full = !b.hasRoom()
	if b.full {
		quota = 1
	}
	b.refillAt, b.keysAtQuota = quota/2, from.keysAtQuota
	if from.keysAtQuota != nil && !b.wantsRefill() {
		return nil
	}
	clear(b.picked)
	b.keysAtQuota, batch = map[int64]bool{}, make([]Ref, 0, min(len(from.refs), b.batch))
	weight, skipped, seen := 0, 0, 0
	for ; seen < len(from.refs) && weight < b.batch; seen++ {
		ref := from.refs[seen]
		if !b.keysAtQuota[ref.Hash] {
			if b.byHash[ref.Hash]+b.picked[ref.Hash] < quota {
				b.picked[ref.Hash] += ref.weight()
				weight += ref.weight()
				batch = append(batch, ref)
				continue
			}
			b.keysAtQuota[ref.Hash] = true
		}
		from.refs[skipped] = ref
		skipped++
	}
	from.keysAtQuota = nil
	if seen == len(from.refs) {
		from.keysAtQuota = b.keysAtQuota
	}
	// The skipped refs move up to those that were not looked at.
	copy(from.refs[seen-skipped:], from.refs[:skipped])
	from.refs = from.refs[seen-skipped:]
	return batch
}

func (b *buffer) wantsRefill() bool {
	for hash := range b.keysAtQuota {
		if b.byHash[hash] <= b.refillAt {
			return true
		}
	}
	return false
}
