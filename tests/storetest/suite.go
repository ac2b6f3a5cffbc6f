// Package storetest holds the conformance suite of [relay.Store], and a fake store that passes it.
package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// Subject is a store, with the means to fill and to mend it.
type Subject interface {
	relay.Store
	Put(ctx context.Context, messages ...outbox.Message) error
	Count(ctx context.Context, filter outbox.Filter) (outbox.Count, error)
	Retry(ctx context.Context, filter outbox.Filter) (int, error)
	Discard(ctx context.Context, filter outbox.Filter) (int, error)
}

// Run runs the suite. Each test gets an empty store from create.
func Run(t *testing.T, create func(*testing.T) Subject) {
	for name, test := range map[string]func(*suite){
		"partitions have one owner":           partitionsHaveOneOwner,
		"concurrent claims do not overlap":    concurrentClaimsDoNotOverlap,
		"a lost lease fences reads, writes":   lostLeaseFences,
		"an unknown verdict is refused":       unknownVerdictIsRefused,
		"a position is not an identity":       positionIsNoIdentity,
		"scan lists in order":                 scanListsInOrder,
		"load is exact":                       loadIsExact,
		"a held event blocks its key alone":   heldEventBlocksItsKey,
		"a released key drains in order":      releasedKeyDrains,
		"many released keys come in lines":    manyReleasedKeysComeInLines,
		"no line passes a second holder":      noLinePassesASecondHolder,
		"dead letters wait for an operator":   deadLettersWait,
		"a skipped dead letter frees its key": skippedDeadLetterFreesKey,
		"delayed events come due":             delayedEventsComeDue,
		"each topic has its own queues":       topicsHaveTheirOwnQueues,
		"peers see who is cut off or crashed": peersSeeEachOthersState,
		"retained events expire":              retainedEventsExpire,
	} {
		t.Run(name, func(t *testing.T) { test(&suite{T: t, Assertions: require.New(t), store: create(t), ctx: t.Context()}) })
	}
}

type suite struct {
	T *testing.T
	*require.Assertions
	ctx    context.Context
	store  Subject
	leases []relay.Lease // from the last claim
}

func (s *suite) claim(forwarder string, lease time.Duration) []relay.Lease {
	s.NoError(s.store.Heartbeat(s.ctx, forwarder, lease, false))
	s.NoError(s.store.Claim(s.ctx, forwarder, 64))
	s.leases = s.ownedBy(forwarder)
	return s.leases
}

func (s *suite) survey() relay.Survey {
	survey, err := s.store.Survey(s.ctx)
	s.NoError(err)
	return survey
}

func (s *suite) ownedBy(forwarder string) (leases []relay.Lease) {
	for _, partition := range s.survey().Partitions {
		if partition.Owner == forwarder {
			leases = append(leases, partition.Lease)
		}
	}
	return leases
}

// put stores messages, and returns all that are pending.
func (s *suite) put(messages ...outbox.Message) []*relay.Record {
	if s.leases == nil {
		s.claim("a", time.Hour)
	}
	s.NoError(s.store.Put(s.ctx, messages...))
	return s.load(s.scan(relay.Scan{Limit: 5000}))
}

func (s *suite) scan(scan relay.Scan) []relay.Ref {
	if scan.Leases == nil {
		scan.Leases = s.leases
	}
	refs, err := s.store.Scan(s.ctx, scan)
	s.NoError(err)
	return refs
}

func (s *suite) load(refs []relay.Ref) []*relay.Record {
	records, err := s.store.Load(s.ctx, s.leases, refs)
	s.NoError(err)
	return records
}

func (s *suite) queues() []relay.QueueHead {
	heads, err := s.store.Queues(s.ctx, s.leases, "", 100)
	s.NoError(err)
	return heads
}

// due returns the events that are due in all queues, with the followers of those that have not failed.
func (s *suite) due() []*relay.Record {
	var refs []relay.Ref
	for _, head := range s.queues() {
		scan := relay.DueScan{Queue: head.Queue, Leases: s.leases, Limit: 100}
		if head.Queue[0] == relay.QueueOf("", false)[0] {
			scan.Followers = 100
		}
		lists, err := s.store.Due(s.ctx, []relay.DueScan{scan}, nil)
		s.NoError(err)
		refs = append(refs, lists[0].Refs...)
	}
	return s.load(refs)
}

// settle applies outcomes twice, as a relay does when an answer is lost. The second time the leases have moved on.
func (s *suite) settle(outcomes ...relay.Outcome) {
	s.NoError(s.store.Settle(s.ctx, s.leases, outcomes))
	s.ErrorIs(s.store.Settle(s.ctx, s.leases, outcomes), relay.ErrLeaseLost)
	for i, lease := range s.leases {
		s.leases[i] = lease.Next()
	}
}

// complete does so twice, too.
func (s *suite) complete(outcomes ...relay.Outcome) {
	s.NoError(s.store.Complete(s.ctx, outcomes))
	s.NoError(s.store.Complete(s.ctx, outcomes))
}

func (s *suite) count(state outbox.State) int {
	count, err := s.store.Count(s.ctx, outbox.Filter{State: state})
	s.NoError(err)
	return int(count.N)
}

func outcome(record *relay.Record, verdict relay.Verdict) relay.Outcome {
	return relay.Outcome{Ref: record.Ref, ID: record.ID, Verdict: verdict, Key: record.OrderKey()}
}

func failed(record *relay.Record, verdict relay.Verdict, retryIn time.Duration) relay.Outcome {
	o := outcome(record, verdict)
	o.Failure = &relay.Failure{Error: "refused 🚫", Attempts: 3, CountedFailures: 2, RetryIn: retryIn, HoldsKey: true}
	return o
}

func payloads(records []*relay.Record) (texts []string) {
	for _, record := range records {
		texts = append(texts, string(record.Payload))
	}
	return texts
}
