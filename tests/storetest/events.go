package storetest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var event = testenv.Event

func scanListsInOrder(s *suite) {
	messages, _ := testenv.Grid(50, 50)
	records := s.put(messages...)
	s.Len(records, len(messages))
	var everyOther []relay.Ref
	for i, record := range records {
		s.Equal(messages[i].Key, record.Key)
		s.Equal(messages[i].Payload, record.Payload)
		s.Equal(records[i%50].Hash, record.Hash)
		if i%2 == 0 {
			everyOther = append(everyOther, record.Ref)
		}
	}
	slices.Reverse(everyOther)
	for i, record := range s.load(everyOther) {
		s.Equal(everyOther[i], record.Ref)
	}
	s.Equal([]relay.Ref{records[1].Ref}, s.scan(relay.Scan{Except: []int64{records[0].Hash}, Limit: 1}))
	s.Equal([]relay.Ref{records[8].Ref}, s.scan(relay.Scan{Above: records[7].Seq, Limit: 1}))
	total := 0
	for _, lease := range s.leases {
		for _, ref := range s.scan(relay.Scan{Leases: []relay.Lease{lease}, Limit: 5000}) {
			s.Equal(lease.Partition, ref.Partition)
			total++
		}
	}
	s.Equal(len(messages), total)

	s.complete(outcome(records[1], relay.Delete))
	_, err := s.store.Load(s.ctx, s.leases, []relay.Ref{records[0].Ref, records[1].Ref, records[2].Ref})
	s.ErrorIs(err, relay.ErrGone)
}

// The outcomes are those of another event, which had the position before a failover.
func positionIsNoIdentity(s *suite) {
	records := s.put(event("1", "pending"), event("2", "parked"))
	s.settle(failed(records[1], relay.Hold, 0))
	for _, record := range []*relay.Record{records[0], s.due()[0]} {
		other := *record
		other.ID = "018f3a5e-7c1d-7b2a-9f00-0123456789ab"
		other.Stamp++
		_, err := s.store.Load(s.ctx, s.leases, []relay.Ref{other.Ref})
		s.ErrorIs(err, relay.ErrGone)
		for _, verdict := range []relay.Verdict{relay.Delete, relay.Retain, relay.Hold, relay.DeadLetter} {
			s.settle(failed(&other, verdict, time.Hour))
		}
		if !record.Parked {
			s.settle(outcome(&other, relay.Wait), outcome(&other, relay.Postpone))
			s.complete(outcome(&other, relay.Delete), outcome(&other, relay.Retain))
		}
	}
	s.Equal([]string{"pending"}, payloads(s.put()))
	s.Equal([]string{"parked"}, payloads(s.due()))
	s.Zero(s.count(outbox.Waiting) + s.count(outbox.Delayed) + s.count(outbox.Dead) + s.count(outbox.Delivered))
}

func loadIsExact(s *suite) {
	want := outbox.Message{
		ID: "018f3a5e-7c1d-7b2a-9f00-0123456789ab", Key: outbox.Key{Type: "Bücher 📚", ID: " O'Neil\\ 🦆 "},
		EventType: "größe.🦆", Topic: `"; DROP TABLE 🦆 --`, ContentType: "text/🦆",
		Payload: []byte("\x00\xff\xfe'?$1"), Metadata: map[string]string{"naïve 🦆": "a\x00<b>\"\\", "empty": ""},
		OccurredAt: time.Date(2031, 2, 3, 4, 5, 6, 789012000, time.UTC),
	}
	records := s.put(want, event("", ""), event("big", strings.Repeat("x", 1<<20)))
	s.Equal(want, records[0].Message)
	s.Empty(records[1].Payload)
	s.True(records[1].Unordered)
	s.Equal("order.changed", records[1].Topic)
	s.Equal("orders", records[2].Topic)
	s.Equal(1<<20, records[2].Size)

	s.settle(failed(records[0], relay.Hold, 0), failed(records[1], relay.Hold, time.Hour))
	s.Equal(want, s.due()[0].Message)
	want.ID = ""
	s.True(s.put(want)[1].Blocked)
}

func heldEventBlocksItsKey(s *suite) {
	s.settle(failed(s.put(event("é", "first"))[0], relay.Hold, time.Hour))
	unordered := event("é", "unordered")
	unordered.Unordered = true
	for _, record := range s.put(event("é", "second"), event("É", ""), event("e", ""), event("é ", ""), unordered) {
		s.Equal(string(record.Payload) == "second", record.Blocked, record.Key)
	}
	s.Empty(s.due())
	s.InDelta(time.Hour, s.queues()[0].Wait, float64(testenv.Patience))
	s.False(s.survey().Due)
}

func releasedKeyDrains(s *suite) {
	records := s.put(event("1", "a"), event("1", "b"), event("1", "c"))
	s.settle(failed(records[0], relay.Hold, 0), outcome(records[1], relay.Wait), outcome(records[2], relay.Wait))
	s.True(s.survey().Due)
	due := s.due()
	s.Equal([]string{"a"}, payloads(due))
	s.Equal([]int{3, 2}, []int{due[0].Attempts, due[0].CountedFailures})

	s.settle(outcome(due[0], relay.Delete))
	due = s.due()
	s.Equal([]string{"b", "c"}, payloads(due))
	s.Equal([]bool{false, true}, []bool{due[0].Behind, due[1].Behind})
	late := s.put(event("1", "d"))[0]
	s.True(late.Blocked)

	// The key is free by the time that the late event is put behind it.
	s.settle(outcome(due[0], relay.Delete), outcome(due[1], relay.Delete))
	s.settle(outcome(late, relay.Wait))
	s.Equal([]string{"d"}, payloads(s.due()))
}

func manyReleasedKeysComeInLines(s *suite) {
	messages, _ := testenv.Grid(150, 4)
	var outcomes []relay.Outcome
	for _, record := range s.put(messages...) {
		outcomes = append(outcomes, outcome(record, relay.Wait))
	}
	s.settle(outcomes...)
	for _, limit := range []int{8, 3000} {
		scan := relay.DueScan{Queue: relay.QueueOf("orders", false), Leases: s.leases, Known: 1, Followers: limit, Limit: limit}
		lists, err := s.store.Due(s.ctx, []relay.DueScan{scan}, map[relay.Identity]bool{outcomes[0].Identity(): true})
		s.NoError(err)
		refs := lists[0].Refs
		s.Equal(limit == 8, lists[0].More)
		s.GreaterOrEqual(len(refs), min(limit/2, 149*4))
		for i, record := range s.load(refs)[:min(limit/2, len(refs))] {
			s.NotEqual("0", record.Key.ID)
			s.Equal(strconv.Itoa(i%4), string(record.Payload))
		}
	}
}

// An event that commits late, or whose delivery went unrecorded, joins a line ahead of those that the relay has read.
func noLinePassesASecondHolder(s *suite) {
	records := s.put(event("1", "late"), event("1", "a"), event("1", "b"), event("1", "c"))
	s.settle(outcome(records[1], relay.Wait), outcome(records[2], relay.Wait), outcome(records[3], relay.Wait))
	line := s.due()
	s.settle(outcome(line[0], relay.Delete), outcome(records[0], relay.Wait))
	s.settle(failed(line[1], relay.Hold, time.Hour))
	due := s.due()
	s.Equal([]string{"late"}, payloads(due))
	s.settle(outcome(due[0], relay.Delete))
	s.Empty(s.due())
}

func deadLettersWait(s *suite) {
	records := s.put(event("1", "a"), event("1", "b"))
	s.settle(failed(records[0], relay.DeadLetter, 0), outcome(records[1], relay.Wait))
	s.Empty(s.due())
	s.Equal([]int{1, 1}, []int{s.count(outbox.Dead), s.count(outbox.Waiting)})

	n, err := s.store.Retry(s.ctx, outbox.Filter{})
	s.NoError(err)
	s.Equal(1, n)
	due := s.due()
	s.Equal([]string{"a", "b"}, payloads(due))
	s.Zero(due[0].Attempts)

	s.settle(failed(due[0], relay.DeadLetter, 0))
	_, err = s.store.Discard(s.ctx, outbox.Filter{Key: records[0].Key})
	s.NoError(err)
	s.True(s.put(event("1", "c"))[0].Blocked, "only the owner releases a key")
	due = s.due()
	s.True(due[0].Discard)
	s.settle(outcome(due[0], relay.Delete))
	s.Equal([]string{"b"}, payloads(s.due()))
}

func skippedDeadLetterFreesKey(s *suite) {
	records := s.put(event("1", "a"), event("1", "b"))
	skipped := failed(records[0], relay.DeadLetter, 0)
	skipped.Failure.HoldsKey = false
	s.settle(skipped, outcome(records[1], relay.Wait))
	due := s.due()
	s.Equal([]string{"b"}, payloads(due))
	s.settle(outcome(due[0], relay.Delete))
	s.False(s.put(event("1", "c"))[0].Blocked)
}

func delayedEventsComeDue(s *suite) {
	soon, late := event("1", "soon"), event("1", "late")
	soon.Delay, late.Delay = 50*time.Millisecond, time.Hour
	records := s.put(soon, late)
	s.True(records[1].Early)
	s.True(records[1].Unordered)
	s.settle(outcome(records[0], relay.Postpone), outcome(records[1], relay.Postpone))
	s.False(s.put(event("1", "now"))[0].Blocked)
	testenv.Eventually(s.T, "the delay has passed", func() bool { return len(s.due()) > 0 })
	s.Equal([]string{"soon"}, payloads(s.due()))
}

func topicsHaveTheirOwnQueues(s *suite) {
	messages, _ := testenv.Grid(103, 1)
	messages[0].Topic, messages[1].Topic, messages[2].Topic = "orders ", "Orders", "é"
	var outcomes []relay.Outcome
	for _, record := range s.put(messages...) {
		outcomes = append(outcomes, failed(record, relay.Hold, 0))
	}
	outcomes[2].Failure.RetryIn, outcomes[3].Failure.Attempts = time.Hour, 0
	s.settle(outcomes...)
	var names []relay.Queue
	for heads := []relay.QueueHead{{}}; len(heads) > 0; {
		var err error
		heads, err = s.store.Queues(s.ctx, s.leases, heads[len(heads)-1].Queue, 1)
		s.NoError(err)
		for _, head := range heads {
			names = append(names, head.Queue)
			s.Equal(head.Queue == "1é", head.Wait > 0)
		}
	}
	s.Equal([]relay.Queue{"0orders", "1Orders", "1orders", "1orders ", "1é"}, names)

	var scans []relay.DueScan
	for _, name := range names {
		scans = append(scans, relay.DueScan{Queue: name, Leases: s.leases, Limit: 10})
	}
	lists, err := s.store.Due(s.ctx, scans, nil)
	s.NoError(err)
	for i, want := range []int{1, 1, 10, 1, 0} {
		s.Len(lists[i].Refs, want)
		s.Equal(want != 1, lists[i].More)
	}
}

func retainedEventsExpire(s *suite) {
	records := s.put(event("1", "a"), event("2", "b"), event("3", "c"))
	s.complete(outcome(records[0], relay.Retain), outcome(records[1], relay.Retain))
	s.settle(failed(records[2], relay.Hold, 0))
	s.settle(outcome(s.due()[0], relay.Retain))
	s.Equal([]int{0, 0, 3}, []int{s.count(outbox.Pending), s.count(outbox.Held), s.count(outbox.Delivered)})
	removed, err := s.store.Expire(s.ctx, time.Hour, 10)
	s.NoError(err)
	s.Zero(removed)
	testenv.Eventually(s.T, "all have expired", func() bool {
		removed, err := s.store.Expire(s.ctx, time.Millisecond, 2)
		s.NoError(err)
		s.LessOrEqual(removed, 2)
		return s.count(outbox.Delivered) == 0
	})
}

func unknownVerdictIsRefused(s *suite) {
	record := s.put(event("1", "x"))[0]
	for _, verdict := range []relay.Verdict{0, 99} {
		outcomes := []relay.Outcome{outcome(record, verdict)}
		s.ErrorContains(s.store.Complete(s.ctx, outcomes), "verdict")
		s.ErrorContains(s.store.Settle(s.ctx, s.leases, outcomes), "verdict")
	}
	s.Len(s.put(), 1)
}
