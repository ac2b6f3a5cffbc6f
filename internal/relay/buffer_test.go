package relay

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// listOf returns a listing with one small event for each of the given key hashes.
func listOf(hashes ...int64) *listing {
	l := &listing{}
	for i, hash := range hashes {
		l.refs = append(l.refs, Ref{Seq: int64(i), Hash: hash})
	}
	return l
}

func load(b *buffer, from *listing) []Ref {
	batch := b.pick(from)
	for _, ref := range batch {
		b.add(ref)
	}
	return batch
}

func TestBusyKeyLeavesRoomForAnother(t *testing.T) {
	b, l := newBuffer(100), listOf(append(slices.Repeat([]int64{1}, 1000), 2)...)
	for len(load(&b, l)) > 0 { //nolint:revive // Loading is the work.
	}
	if b.byHash[1] != b.capacity/2 || b.byHash[2] != 1 || !l.keysAtQuota[1] {
		t.Fatalf("the buffer holds %v, and the keys at their quota are %v", b.byHash, l.keysAtQuota)
	}
	// With two keys the quota is a quarter, and the refill comes at half of that.
	for !b.remove(Ref{Hash: 1}) {
		if len(b.pick(l)) > 0 {
			t.Fatalf("a refill came early, at %d events", b.byHash[1])
		}
	}
	if b.byHash[1] != b.capacity/8 || len(b.pick(l)) == 0 {
		t.Fatalf("no refill at %d events", b.byHash[1])
	}
}

func TestLargeEventsCountAsMany(t *testing.T) {
	b, l := newBuffer(10), listOf(1, 2, 3)
	l.refs[0].Size = 100 * weightUnit
	if batch := load(&b, l); len(batch) != 1 {
		t.Fatalf("the batch has %d events", len(batch))
	}
	if !b.exhausted(false) || !b.remove(Ref{Hash: 1, Size: 100 * weightUnit}) || b.exhausted(true) {
		t.Fatal("the large event did not fill the buffer, or its end made no room")
	}
}

func TestBatchesTakeEachKeyInOrder(t *testing.T) {
	for seed := range uint64(200) {
		dice := rand.New(rand.NewPCG(seed, 0))
		hashes := make([]int64, 500)
		for i := range hashes {
			hashes[i] = dice.Int64N(1 + int64(seed%7))
		}
		b, l := newBuffer(1+dice.IntN(30)), listOf(hashes...)
		var held []Ref
		loaded, last := 0, map[int64]int64{}
		for len(l.refs) > 0 {
			for _, ref := range load(&b, l) {
				if ref.Seq < last[ref.Hash] {
					t.Fatalf("seed %d: %d came after %d", seed, ref.Seq, last[ref.Hash])
				}
				last[ref.Hash], held, loaded = ref.Seq, append(held, ref), loaded+1
			}
			done := dice.IntN(len(held) + 1)
			for _, ref := range held[:done] {
				b.remove(ref)
			}
			held = held[done:]
		}
		if loaded != len(hashes) {
			t.Fatalf("seed %d: %d events were loaded", seed, loaded)
		}
	}
}
