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
	p, before := h.learn(&event, nil), h.generation
	if drained, _ := h.shedTo(1); len(drained) > 0 || !p.draining || h.generation == before {
		t.Fatalf("drained %v", drained)
	}
	h.forget(p, event.Identity())
	if drained, _ := h.shedTo(1); len(h.drained) == 0 || !slices.Equal(drained, []Lease{p.Lease}) {
		t.Fatalf("drained %v", drained)
	}
}

func TestPartitionWithASlowCallStaysOrGoesOnWorking(t *testing.T) {
	h := twoPartitions()
	slow := h.partitions[1]
	slow.slowCalls = 1
	if drained, _ := h.shedTo(1); len(drained) != 1 || slow.leaving {
		t.Fatalf("drained %v", drained)
	}
	h.shedTo(0)
	if all, staying := h.readable(); len(all) != 1 || len(staying) != 0 {
		t.Fatalf("it reads %v, and retries in %v", all, staying)
	}
}

func TestAnotherEventAtAKnownPositionIsUnknown(t *testing.T) {
	h := twoPartitions()
	h.learn(&Ref{Seq: 1, Stamp: 100}, nil)
	if !h.knows(Ref{Seq: 1, Stamp: 100}) || h.knows(Ref{Seq: 1, Stamp: 200}) {
		t.Fatal("events are known by position alone")
	}
}

func TestPartitionThatIsWonAgainStartsAfresh(t *testing.T) {
	h, event := twoPartitions(), Ref{Seq: 1}
	old := h.learn(&event, nil)
	h.lose(func(*partition) bool { return true })
	h.adopt([]Lease{old.Lease})
	h.learn(&event, nil)
	h.forget(old, event.Identity())
	if !old.withdrawn() || !h.knows(event) || h.known != 1 {
		t.Fatalf("%d events are known", h.known)
	}
}
