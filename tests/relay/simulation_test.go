package relay_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/storetest"
	"github.com/gormbox/gormbox/tests/testenv"
)

var (
	seeds      = flag.Int("seeds", 200, "how many fixed seeds the simulation runs")
	freshSeeds = flag.Int("fresh-seeds", 0, "how many random seeds it adds")
	onlySeed   = flag.Int64("seed", -1, "the one seed to run")
)

// TestLongSimulation runs relays on simulated time. On one processor a seed nearly
// always plays out the same way; -race shuffles goroutines that wake at one instant.
func TestLongSimulation(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var all []uint64
	for seed := range uint64(*seeds) {
		all = append(all, seed)
	}
	for range *freshSeeds {
		all = append(all, uint64(rand.Int64()))
	}
	if *onlySeed >= 0 {
		all = []uint64{uint64(*onlySeed)}
	}
	for _, seed := range all {
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed)
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed).run() })
		})
		if !passed {
			t.Logf("repeat it with: go test -run TestLongSimulation -seed %d", seed)
		}
	}
}

// world is a store, a broker, writers, relays and an operator. The seed decides every fault and delay.
type world struct {
	t      *testing.T
	seed   uint64
	store  *storetest.Fake
	config outbox.RelayConfig
	// A gentle world has no fault that may cause a duplicate.
	gentle    bool
	calmAt    time.Time // when the faults end
	outageEnd time.Time

	mu        sync.Mutex
	committed map[string]bool
	history   []outbox.Message // the commits that the store has not lost, in order
	arrived   map[string]int   // the rank of each event's first delivery
	attempts  map[string]int
	died      map[string]bool
}

// A key's events are spread over these. In the storm the last three have spells of trouble.
var topics = []string{"fine", "fine", "fine", "refused", "slow", "hanging"}

const stormLength = 40 * time.Second

var errInjected = errors.New("injected fault")

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, seed: seed, store: storetest.NewFake(), gentle: seed%3 == 0, calmAt: time.Now().Add(stormLength),
		committed: map[string]bool{}, arrived: map[string]int{}, attempts: map[string]int{}, died: map[string]bool{},
	}
	dice := w.dice("config")
	w.config = outbox.RelayConfig{
		Logger: testenv.Quiet, BatchSize: []int{1, 3, 20, 1000}[dice.IntN(4)], Concurrency: []int{1, 4, 512}[dice.IntN(3)],
		MaxAttempts: dice.IntN(3), Retention: time.Duration(dice.IntN(2)) * time.Second, PublishTimeout: 2 * time.Second,
		SkipDeadLetters: dice.IntN(4) == 0, Observer: w,
	}
	return w
}

// dice returns the random numbers of one actor, which no other actor's pace can change.
func (w *world) dice(actor ...any) *rand.Rand {
	hash := fnv.New64()
	_, _ = fmt.Fprint(hash, actor...)
	return rand.New(rand.NewPCG(w.seed, hash.Sum64()))
}

func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(limit)))
}

func (w *world) stormy() bool { return time.Now().Before(w.calmAt) }

func (w *world) run() {
	ctx, stop := context.WithCancel(w.t.Context())
	var writers, others sync.WaitGroup
	defer others.Wait()
	defer stop()
	dice := w.dice("world")
	w.outageEnd = time.Now().Add(upTo(dice, stormLength))
	for key := range 1 + dice.IntN(24) {
		writers.Go(func() { w.write(strconv.Itoa(key), "quick", 500*time.Millisecond) })
		if key%2 == 1 {
			writers.Go(func() { w.write(strconv.Itoa(key), "slow", 8*time.Second) })
		}
	}
	for slot := range 1 + dice.IntN(3) {
		others.Go(func() { w.forward(ctx, slot) })
	}
	if dice.IntN(2) == 0 {
		writers.Go(w.discard)
	}
	if !w.gentle && dice.IntN(3) > 0 {
		writers.Go(w.failOver)
	}
	writers.Wait()
	for deadline := w.calmAt.Add(time.Minute); ; time.Sleep(upTo(dice, 2*time.Second)) {
		_, _ = w.store.Retry(ctx, outbox.Filter{})
		if missing, left := w.missing(), w.left(); missing+left == 0 {
			w.checkOrder()
			return
		} else if time.Now().After(deadline) {
			w.t.Fatalf("a minute after the last fault, %d events have not arrived and %d are in the store", missing, left)
		}
	}
}

func (w *world) missing() (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.history {
		if w.arrived[m.ID] == 0 && !w.store.Discarded(m.ID) {
			n++
		}
	}
	return n
}

// checkOrder goes through the events that have an order and have not given it up.
func (w *world) checkOrder() {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := map[string]string{}
	for _, m := range w.history {
		if m.Delay > 0 || m.Key == (outbox.Key{}) || w.store.Discarded(m.ID) || w.config.SkipDeadLetters && w.died[m.ID] {
			continue
		}
		writer, _, _ := strings.Cut(m.ID, "/")
		if w.arrived[m.ID] < w.arrived[previous[writer]] {
			w.t.Errorf("%s came before %s", m.ID, previous[writer])
		}
		previous[writer] = m.ID
	}
}

func (*world) Wrap(next outbox.Publisher) outbox.Publisher { return next }
func (*world) Owns(int)                                    {}

func (w *world) DeadLetter(m *outbox.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.died[m.ID] = true
}

// discard plays an operator who gives events up.
func (w *world) discard() {
	states := []outbox.State{outbox.Dead, outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Pending}
	for dice := w.dice("operator"); w.stormy(); time.Sleep(upTo(dice, time.Second)) {
		key := testenv.Event(strconv.Itoa(dice.IntN(24)), "").Key
		_, _ = w.store.Discard(w.t.Context(), outbox.Filter{State: states[dice.IntN(len(states))], Key: key})
	}
}

// failOver takes the store back in time, again and again. No relay gets an error from that.
func (w *world) failOver() {
	for dice := w.dice("failover"); w.stormy(); time.Sleep(upTo(dice, 3*time.Second)) {
		w.mu.Lock()
		rewind, survivors := w.store.Copy(), len(w.history)
		w.mu.Unlock()
		time.Sleep(upTo(dice, []time.Duration{100 * time.Millisecond, time.Second, 5 * time.Second}[dice.IntN(3)]))
		w.mu.Lock()
		rewind()
		w.history = w.history[:survivors]
		w.mu.Unlock()
		// Writers that were waiting for the new primary take the same positions at once.
		w.commit(w.transaction(dice, "0", fmt.Sprint("0 after ", time.Now().UnixNano()), 0), 0, true)
	}
}

func (w *world) left() (total int) {
	for _, state := range outbox.States() {
		count, _ := w.store.Count(w.t.Context(), outbox.Filter{State: state})
		total += int(count.N)
	}
	return total
}

// write plays one writer, whose transactions follow each other. Two writers of one key
// overlap without a lock: they have no mutual order, and each must keep its own.
func (w *world) write(key, name string, longest time.Duration) {
	name = key + " " + name
	dice := w.dice("writer", name)
	for tx := 0; w.stormy(); tx++ {
		messages := w.transaction(dice, key, name, tx)
		if dice.IntN(10) > 0 {
			w.commit(messages, upTo(dice, longest), dice.IntN(2) == 0)
		} else {
			w.store.Begin(messages...)
		}
		if dice.IntN(8) == 0 {
			_, _ = w.store.Retry(w.t.Context(), outbox.Filter{Key: messages[0].Key})
		}
		time.Sleep(upTo(dice, 12*time.Second))
	}
}

func (*world) transaction(dice *rand.Rand, key, writer string, tx int) (messages []outbox.Message) {
	for i := range 1 + dice.IntN([]int{1, 4, 40}[dice.IntN(3)]) {
		m := testenv.Event(key, "")
		m.ID, m.OccurredAt = fmt.Sprint(writer, "/", tx, "/", i), time.Now()
		m.Topic = topics[dice.IntN(len(topics))]
		switch dice.IntN(20) {
		case 0:
			m.Delay = 1 + upTo(dice, 3*time.Second)
		case 1:
			m.Key = outbox.Key{}
		}
		messages = append(messages, m)
	}
	return messages
}

func (w *world) commit(messages []outbox.Message, after time.Duration, wake bool) {
	commit := w.store.Begin(messages...)
	time.Sleep(after)
	w.mu.Lock()
	defer w.mu.Unlock()
	if commit(wake) {
		w.history = append(w.history, messages...)
		for _, m := range messages {
			w.committed[m.ID] = true
		}
	}
}

// forward runs one process after another. In the storm each is stopped, killed or paused sooner or later.
func (w *world) forward(ctx context.Context, slot int) {
	dice := w.dice("forwarder", slot)
	for life := 0; ctx.Err() == nil; life++ {
		p := &process{Store: w.store, world: w, name: fmt.Sprint(slot, "/", life), calls: map[string]int{}}
		forwarder, err := relay.New(p, p, w.config)
		if err != nil {
			panic(err)
		}
		running, stop := context.WithCancel(ctx)
		done := make(chan error)
		go func() { done <- forwarder.Run(running) }()
		for time.Sleep(upTo(dice, 20*time.Second)); w.stormy() && !w.gentle && dice.IntN(2) == 0; time.Sleep(upTo(dice, 10*time.Second)) {
			p.pause(upTo(dice, 25*time.Second))
		}
		if !w.stormy() {
			<-ctx.Done()
		} else if !w.gentle && dice.IntN(2) == 0 {
			p.killed.Store(true)
		}
		stop()
		if err := <-done; err != nil && w.gentle {
			w.t.Errorf("the stop was not clean: %v", err)
		}
	}
	time.Sleep(time.Minute) // Calls that were given up on return.
}

// broker decides what becomes of one publish.
func (w *world) broker(p *process, m *outbox.Message) error {
	w.mu.Lock()
	w.attempts[m.ID]++
	dice := w.dice("broker", m.ID, w.attempts[m.ID])
	w.mu.Unlock()
	time.Sleep(upTo(dice, 20*time.Millisecond))
	if spell := time.Until(w.calmAt) / (5 * time.Second); w.stormy() && w.dice("spell", m.Topic, spell).IntN(3) == 0 {
		switch {
		case m.Topic == "refused":
			return errInjected
		case m.Topic == "slow":
			time.Sleep(time.Second)
		case m.Topic == "hanging" && !w.gentle:
			time.Sleep(upTo(dice, 20*time.Second))
		}
	}
	fate := dice.IntN(100)
	switch untilRecovery := time.Until(w.outageEnd); {
	case !w.stormy():
		fate = 99
	case untilRecovery > 0 && untilRecovery < 8*time.Second, fate < 5:
		return errInjected
	case fate == 5:
		return outbox.Permanent(errInjected)
	case fate == 6:
		panic(errInjected)
	case fate == 7 && !w.gentle:
		time.Sleep(upTo(dice, 6*time.Second))
	}
	if err := p.proceed(); err != nil {
		return err
	}
	if w.receive(m); fate == 8 && !w.gentle {
		return errInjected // The confirm is lost.
	}
	return nil
}

// receive is the consumer, which checks the promises.
func (w *world) receive(m *outbox.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case !w.committed[m.ID]:
		w.t.Errorf("%s is a phantom", m.ID)
	case time.Since(m.OccurredAt) < m.Delay:
		w.t.Errorf("%s is early", m.ID)
	case w.arrived[m.ID] == 0:
		w.arrived[m.ID] = len(w.arrived) + 1
	case w.gentle:
		w.t.Errorf("%s came twice without a fault", m.ID)
	}
}
