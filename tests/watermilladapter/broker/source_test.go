package broker_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// sourceSetup is a way to read from a broker.
type sourceSetup struct {
	kind     testenv.Kind
	options  string // of the URL
	noReplay bool   // a group gets only what is published after its first read
	oneGroup bool   // a topic's second group is refused

	server  func(*testing.T) string // starts a server in place of the shared one
	prepare func(t *testing.T, url, topic string)
}

func natsServers(version string, size int) func(*testing.T) string {
	return func(t *testing.T) string { return testenv.NATSCluster(t, version, size, "") }
}

func makeWorkQueue(t *testing.T, url, topic string) {
	_, err := testenv.JetStream(t, url).AddStream(&natsgo.StreamConfig{Name: topic, Retention: natsgo.WorkQueuePolicy})
	require.NoError(t, err)
}

var sourceSetups = map[string]sourceSetup{
	"rabbitmq":          {kind: testenv.RabbitMQ, oneGroup: true},
	"rabbitmq_quorum":   {kind: testenv.RabbitMQ, options: "?queue_type=quorum", oneGroup: true},
	"rabbitmq_exchange": {kind: testenv.RabbitMQ, options: "?exchange=source_tests", noReplay: true},
	"kafka":             {kind: testenv.Kafka},
	"nats":              {kind: testenv.NATS},
	"nats_work_queue":   {kind: testenv.NATS, prepare: makeWorkQueue, oneGroup: true},
	"nats_cluster":      {kind: testenv.NATS, server: natsServers(testenv.CurrentNATS, 3)},
	"nats_oldest":       {kind: testenv.NATS, server: natsServers(testenv.OldestNATS, 1)},
	"redis":             {kind: testenv.Redis},
}

// sourceChecks are what every [intake.Reader] must pass.
var sourceChecks = map[string]func(*testing.T, *sourceRig){
	"backlog":        checkBacklog,
	"large_messages": checkLargeMessages,
	"store_fails":    checkStoreFails,
	"restart":        checkRestart,
	"cancel":         checkHandOverByCancel,
	"cut":            checkHandOverByCut,
	"silence":        checkHandOverBySilence,
	"two_groups":     checkTwoGroups,
	"no_topic_yet":   checkNoTopicYet,
	"long_store":     checkLongStore,
	"many_cuts":      checkManyCuts,
}

// TestSources reads from each broker in its plainest way, and TestLongSources in the others.
func TestSources(t *testing.T)     { checkSources(t, true) }
func TestLongSources(t *testing.T) { checkSources(t, false) }

// checkSources runs its checks all at once, since they mostly wait for a broker's timeouts.
func checkSources(t *testing.T, plainest bool) {
	t.Parallel()
	var running sync.WaitGroup
	for name, setup := range sourceSetups {
		if plainest == (name == string(setup.kind)) {
			running.Go(func() { t.Run(name, setup.runChecks) })
		}
	}
	running.Wait()
}

func (s sourceSetup) runChecks(t *testing.T) {
	url := testenv.URL(t, s.kind) + s.options
	if s.server != nil {
		url = s.server(t)
	}
	var running sync.WaitGroup
	for name, check := range sourceChecks {
		running.Go(func() { t.Run(name, func(t *testing.T) { check(t, s.newRig(t, url)) }) })
	}
	running.Wait()
}

func (s sourceSetup) newRig(t *testing.T, url string) *sourceRig {
	topic := testenv.Name("topic")
	if s.prepare != nil {
		s.prepare(t, url, topic)
	}
	return &sourceRig{sourceSetup: s, t: t, url: url, topic: topic, publisher: openPublisher(t, url)}
}

func TestLongSourcesGoOnAfterABrokersCrash(t *testing.T) {
	t.Parallel()
	for _, kind := range testenv.Brokers {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, kind)
			r := sourceSetup{kind: kind}.newRig(t, server.URL)
			group, crashed := r.newGroup(), make(chan struct{})
			r.publish(300, 10)
			for range 2 {
				r.start(group, r.url, func(ctx context.Context, batch []*message.Message) error {
					if group.batches.Load() > 0 {
						<-crashed
					}
					return group.store(ctx, batch)
				})
			}
			testenv.Eventually(t, "a batch is stored", func() bool { return group.stored.Load() > 0 })
			time.Sleep(200 * time.Millisecond) // The next one is pulled meanwhile.
			assert.NoError(t, server.Restart(t.Context()))
			close(crashed)
			r.publish(20, 10)
			r.awaitAll(group)
		})
	}
}

func checkBacklog(t *testing.T, r *sourceRig) {
	group := r.newGroup()
	r.subscribe(group)
	r.publish(300, 10)
	r.start(group, r.url, func(ctx context.Context, batch []*message.Message) error {
		time.Sleep(50 * time.Millisecond) // The next batch arrives meanwhile.
		return group.store(ctx, batch)
	})
	r.awaitAll(group)
	if testenv.Timed() {
		require.Less(t, group.batches.Load(), int64(r.published/20))
	}
	r.requireNoRepeats(group, "nothing has failed")
}

func checkLargeMessages(_ *testing.T, r *sourceRig) {
	group := r.newGroup()
	r.subscribe(group)
	r.publish(3, 500<<10)
	r.start(group, r.url, func(ctx context.Context, batch []*message.Message) error {
		time.Sleep(300 * time.Millisecond)
		return group.store(ctx, batch)
	})
	r.awaitAll(group)
}

func checkStoreFails(t *testing.T, r *sourceRig) {
	group, errStore := r.newGroup(), errors.New("the database is away")
	r.subscribe(group)
	r.publish(30, 10)
	for _, stored := range []int{0, 1, 0} {
		var failed atomic.Bool
		err := openReader(t, r.url).Read(patient(t), group.name, r.topic, func(ctx context.Context, batch []*message.Message) error {
			if !failed.Swap(true) {
				_ = group.store(ctx, batch[:stored]) // It never fails.
			}
			return errStore
		})
		require.ErrorIs(t, err, errStore)
	}
	r.start(group, r.url, group.store)
	r.awaitAll(group)
}

func checkRestart(_ *testing.T, r *sourceRig) {
	group := r.newGroup()
	r.subscribe(group)
	for range 3 {
		r.publish(20, 10)
		stop := r.start(group, r.url, group.store)
		r.awaitAll(group)
		stop()
	}
	r.requireNoRepeats(group, "a clean stop acknowledges what is stored")
}

func checkHandOverByCancel(_ *testing.T, r *sourceRig) {
	r.handOver(r.url, 8*time.Second, func(stop func()) { stop() })
}

func checkHandOverByCut(_ *testing.T, r *sourceRig) {
	proxy := testenv.NewProxy(r.t, r.url)
	r.handOver(proxy.URL, 25*time.Second, func(func()) {
		proxy.Refuse.Store(true)
		proxy.Cut()
	})
}

func checkHandOverBySilence(_ *testing.T, r *sourceRig) {
	proxy := testenv.NewProxy(r.t, r.url)
	r.handOver(proxy.URL, 25*time.Second, func(func()) { proxy.Silence() })
}

func checkTwoGroups(t *testing.T, r *sourceRig) {
	first, second := r.newGroup(), r.newGroup()
	r.start(first, r.url, first.store)
	r.probe(first)
	if r.oneGroup {
		err := openReader(t, r.url).Read(patient(t), second.name, r.topic, second.store)
		require.True(t, outbox.IsPermanent(err), err)
		return
	}
	r.subscribe(second)
	r.publish(20, 10)
	r.awaitAll(first)
	r.start(second, r.url, second.store)
	r.awaitAll(second)
}

func checkNoTopicYet(t *testing.T, r *sourceRig) {
	group := r.newGroup()
	r.start(group, r.url, group.store)
	time.Sleep(2 * time.Second)
	if r.noReplay {
		r.probe(group)
	}
	r.publish(5, 10)
	published := time.Now()
	r.awaitAll(group)
	testenv.Within(t, 10*time.Second, published, "finding the topic")
}

// checkLongStore blocks for longer than any source takes to replace a silent reader.
func checkLongStore(_ *testing.T, r *sourceRig) {
	group := r.newGroup()
	var slow atomic.Bool
	for range 3 {
		r.start(group, r.url, func(ctx context.Context, batch []*message.Message) error {
			if slow.Swap(false) {
				time.Sleep(16 * time.Second)
			}
			return group.store(ctx, batch)
		})
	}
	r.probe(group)
	time.Sleep(4 * time.Second) // The replicas settle who reads.
	slow.Store(true)
	r.publish(50, 10)
	r.awaitAll(group)
	r.publish(50, 10)
	r.awaitAll(group)
	r.requireNoRepeats(group, "a reader that is alive keeps its messages")
}

// checkManyCuts loses deliveries and acknowledgements in transit.
func checkManyCuts(_ *testing.T, r *sourceRig) {
	group, proxy := r.newGroup(), testenv.NewProxy(r.t, r.url)
	r.subscribe(group)
	for range 3 {
		r.start(group, proxy.URL, group.store)
	}
	for range 5 {
		r.publish(10, 10)
		time.Sleep(300 * time.Millisecond)
		proxy.Stall.Store(true)
		r.publish(10, 10)
		proxy.Cut()
		proxy.Stall.Store(false)
	}
	r.awaitAll(group)
}

// sourceRig is one check's topic.
type sourceRig struct {
	sourceSetup
	t         *testing.T
	url       string
	topic     string
	publisher message.Publisher
	published int
}

const (
	sourceKeys = 8
	probeKey   = "probe"
)

// publish sends each key's next versions.
func (r *sourceRig) publish(versions, size int) {
	var keys sync.WaitGroup
	for key := range sourceKeys {
		batch := make([]*message.Message, versions)
		for i := range batch {
			version := r.published/sourceKeys + i
			batch[i] = message.NewMessage(fmt.Sprint(key, "-", version), make([]byte, size))
			batch[i].Metadata = message.Metadata{outbox.MetadataAggregateID: strconv.Itoa(key), "version": strconv.Itoa(version)}
		}
		keys.Go(func() {
			for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(100 * time.Millisecond) {
				err := r.publisher.Publish(r.topic, batch...)
				if err == nil || time.Now().After(deadline) {
					assert.NoError(r.t, err)
					return
				}
			}
		})
	}
	keys.Wait()
	r.published += versions * sourceKeys
}

// probe returns once a group is reading.
func (r *sourceRig) probe(group *fakeGroup) {
	testenv.Eventually(r.t, "the group reads", func() bool {
		msg := message.NewMessage(watermill.NewUUID(), nil)
		msg.Metadata[outbox.MetadataAggregateID] = probeKey
		_ = r.publisher.Publish(r.topic, msg) // No queue may take it yet.
		time.Sleep(100 * time.Millisecond)
		return group.probed.Load()
	})
}

// subscribe makes the broker keep messages for a group that is not reading.
func (r *sourceRig) subscribe(group *fakeGroup) {
	if r.noReplay {
		stop := r.start(group, r.url, group.store)
		r.probe(group)
		stop()
	}
}

func (r *sourceRig) awaitAll(group *fakeGroup) {
	r.t.Helper()
	testenv.Eventually(r.t, "all are stored", func() bool { return r.t.Failed() || group.stored.Load() == int64(r.published) })
}

// requireNoRepeats allows for a busy machine, on which a reader can miss a heartbeat, or a publisher its confirmation.
func (r *sourceRig) requireNoRepeats(group *fakeGroup, why string) {
	if testenv.Timed() {
		require.Zero(r.t, group.repeats.Load(), why)
	}
}

// start reads as a consumer does, until stop is called or the test ends.
func (r *sourceRig) start(group *fakeGroup, url string, store intake.Store) (stop func()) {
	reader := openReader(r.t, url)
	return testenv.Background(r.t, func(ctx context.Context) error {
		var cancelled atomic.Pointer[time.Time]
		context.AfterFunc(ctx, func() { cancelled.Store(new(time.Now())) })
		for ctx.Err() == nil {
			err := reader.Read(ctx, group.name, r.topic, store)
			if outbox.IsPermanent(err) {
				assert.NoError(r.t, err)
				return nil
			}
			if ctx.Err() == nil {
				time.Sleep(200 * time.Millisecond)
			}
		}
		if at := cancelled.Load(); at != nil {
			testenv.Within(r.t, 3*time.Second, *at, "stopping")
		}
		return nil
	})
}

// handOver lets a reader at url get stuck in Store, ends it with fault, and expects two others to take over in time.
// Then the first wakes up, and stores what it has.
func (r *sourceRig) handOver(url string, limit time.Duration, fault func(stop func())) {
	group, thaw := r.newGroup(), make(chan struct{})
	var frozen, stuck atomic.Bool
	stop := r.start(group, url, func(ctx context.Context, batch []*message.Message) error {
		if frozen.Load() {
			stuck.Store(true)
			select {
			case <-thaw:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return group.store(ctx, batch)
	})
	r.probe(group)
	r.publish(5, 10)
	r.awaitAll(group)
	frozen.Store(true)
	r.publish(20, 10)
	testenv.Eventually(r.t, "the first reader is stuck", stuck.Load)
	r.start(group, r.url, group.store)
	r.start(group, r.url, group.store)
	r.publish(20, 10)
	time.Sleep(time.Second) // The others must not read past it.

	fault(stop)
	began := time.Now()
	r.awaitAll(group)
	testenv.Within(r.t, limit, began, "the hand-over")
	close(thaw)
	r.publish(20, 10)
	r.awaitAll(group)
}

func openReader(t *testing.T, url string) intake.Reader {
	source, err := broker.NewSource(url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	return source.(intake.Source).Reader
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// fakeGroup is a group's database. It drops what it has seen, and fails the test on a gap in a key's versions.
type fakeGroup struct {
	t                        *testing.T
	name                     string
	batches, stored, repeats atomic.Int64
	probed                   atomic.Bool

	mu   sync.Mutex
	next map[string]int // a key's next version
}

func (r *sourceRig) newGroup() *fakeGroup {
	return &fakeGroup{t: r.t, name: testenv.Name("group"), next: map[string]int{}}
}

func (g *fakeGroup) store(_ context.Context, batch []*message.Message) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.batches.Add(1)
	assert.LessOrEqual(g.t, len(batch), intake.MaxBatch)
	size := 0
	for _, msg := range batch {
		assert.Less(g.t, size, intake.MaxBatchBytes)
		size += len(msg.Payload)
		key := msg.Metadata[outbox.MetadataAggregateID]
		version, _ := strconv.Atoi(msg.Metadata["version"]) // The ID shows a wrong one.
		switch {
		case key == probeKey:
			g.probed.Store(true)
		case msg.UUID != fmt.Sprint(key, "-", version) || version > g.next[key]:
			g.t.Errorf("got %q, while key %q waits for version %d", msg.UUID, key, g.next[key])
			return nil
		case version < g.next[key]:
			g.repeats.Add(1)
		default:
			g.next[key]++
			g.stored.Add(1)
		}
	}
	return nil
}
