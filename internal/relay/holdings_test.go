package relay

import (
	"slices"
	"testing"
)

func twoPartitions() *holdings {
	h := &holdings{partitions: map[int]*partition{}, drained: newSignal()}
	h.adopt([]Lease{{Partition: 0, Token: 7}, {Partition: 1, Token: 7}})
	return h
}

func TestPartitionGoesOnlyWhenNothingIsKnown(t *testing.T) {
	h, event := twoPartitions(), Ref{Seq: 1, Partition: 1}
	p, before := h.learn(&event), h.generation
	if drained := h.shedTo(1); len(drained) > 0 || len(h.readable()) != 1 || h.generation == before {
		t.Fatalf("drained %v, and reads %v", drained, h.readable())
	}
	h.forget(p, event.Identity())
	if drained := h.shedTo(1); len(h.drained) == 0 || !slices.Equal(drained, []Lease{p.Lease}) {
		t.Fatalf("drained %v", drained)
	}
}

func TestAnotherEventAtAKnownPositionIsUnknown(t *testing.T) {
	h := twoPartitions()
	h.learn(&Ref{Seq: 1, Stamp: 100})
	if !h.knows(Ref{Seq: 1, Stamp: 100}) || h.knows(Ref{Seq: 1, Stamp: 200}) {
		t.Fatal("events are known by position alone")
	}
}

func TestPartitionThatIsWonAgainStartsAfresh(t *testing.T) {
	h, event := twoPartitions(), Ref{Seq: 1}
	old := h.learn(&event)
	h.lose(func(*partition) bool { return true })
	h.adopt([]Lease{old.Lease})
	h.learn(&event)
	h.forget(old, event.Identity())
	if !old.withdrawn() || !h.knows(event) || h.known != 1 {
		t.Fatalf("%d events are known", h.known)
	}
}
