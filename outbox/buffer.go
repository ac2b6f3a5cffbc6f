package outbox

const (
	// weightUnit is the size at which an event counts as one more. It bounds rows and bytes in one number.
	weightUnit      = 4 << 10
	batchesInBuffer = 4
	smallestShare   = 16
)

// buffer accounts for the events in memory, and shares the room among keys so that a slow one cannot take it all.
type buffer struct {
	batch, capacity int
	total           int
	byHash          map[int64]int
	picked          map[int64]int // by hash, during a pick
	// What the last pick lacked: room in all, or room for these keys.
	full    bool
	crowded map[int64]bool
}

func newBuffer(batch int) buffer {
	return buffer{batch: batch, capacity: batchesInBuffer * batch, byHash: map[int64]int{}, picked: map[int64]int{}, crowded: map[int64]bool{}}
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
	if b.full || b.crowded[ref.Hash] && held <= b.share()/2 {
		b.full = false
		delete(b.crowded, ref.Hash)
		return true
	}
	return false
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

func (b *buffer) share() int { return max(smallestShare, b.capacity/2/max(1, len(b.byHash))) }

// pick splits a listing into the next batch and the rest. The batch holds a prefix of each key's events.
func (b *buffer) pick(listing []Ref) (batch, rest []Ref) {
	clear(b.crowded)
	b.full = !b.hasRoom()
	share, refillAt := b.share(), b.share()/2 // Refilling at half keeps the reads large.
	if b.full {
		share, refillAt = 1, 0
	}
	clear(b.picked)
	batch = make([]Ref, 0, min(len(listing), b.batch))
	weight, skipped, seen := 0, 0, 0
	for _, ref := range listing {
		if weight >= b.batch {
			break
		}
		seen++
		if held := b.byHash[ref.Hash]; held > refillAt || held+b.picked[ref.Hash] >= share {
			b.crowded[ref.Hash] = true
			listing[skipped] = ref
			skipped++
			continue
		}
		b.picked[ref.Hash] += ref.weight()
		weight += ref.weight()
		batch = append(batch, ref)
	}
	copy(listing[seen-skipped:], listing[:skipped])
	return batch, listing[seen-skipped:]
}
