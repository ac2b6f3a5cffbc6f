package bench

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// workload describes a backlog and where it goes. Zero fields give 100,000 events of 256 bytes over 1,000 keys, to nowhere.
type workload struct {
	database           testenv.Kind
	broker             testenv.Kind
	events, keys, size int
	skewed             bool
	delay              time.Duration // of each publish
	distance           time.Duration // of the database and the broker
	topic              string
}

func (w workload) withDefaults() workload {
	w.events, w.keys, w.size = scaled(cmp.Or(w.events, 100_000)), cmp.Or(w.keys, 1000), cmp.Or(w.size, 256)
	if w.topic = "orders"; w.broker != "" {
		w.topic = testenv.Name("bench")
	}
	return w
}

// A payload starts with its event's number.
const payloadHead, numberWidth = `{"n":"`, 8

func payload(n, size int, dice *rand.Rand) []byte {
	text := fmt.Appendf(make([]byte, 0, size), "%s%0*d", payloadHead, numberWidth, n)
	for len(text) < size-2 { // Random text does not compress.
		text = strconv.AppendUint(text, dice.Uint64(), 36)
	}
	return append(text[:size-2], `"}`...)
}

func numberOf(payload []byte) int {
	n, _ := strconv.Atoi(string(payload[len(payloadHead):][:numberWidth])) // A wrong one shows as a missing event.
	return n
}

func (w workload) batches() iter.Seq[[]outbox.Message] {
	return func(yield func([]outbox.Message) bool) {
		dice, size := rand.New(rand.NewPCG(1, 2)), min(1000, max(1, 2<<20/w.size))
		zipf := rand.NewZipf(dice, 1.1, 1, uint64(w.keys))
		for start := 0; start < w.events; start += size {
			var batch []outbox.Message
			for n := start; n < min(start+size, w.events); n++ {
				key := dice.IntN(w.keys)
				if w.skewed {
					key = int(zipf.Uint64())
				}
				m := testenv.Event(strconv.Itoa(key), "")
				m.ID, m.Payload, m.Topic = uuid.Must(uuid.NewV7()).String(), payload(n, w.size, dice), w.topic
				m.OccurredAt, m.ContentType = time.Now(), outbox.ContentTypeJSON
				batch = append(batch, m)
			}
			if !yield(batch) {
				return
			}
		}
	}
}

// counter is a publisher that notes which events were confirmed.
type counter struct {
	next    message.Publisher // nil discards
	delay   time.Duration
	seen    []atomic.Bool
	arrived atomic.Int64
	done    chan struct{}
	observe func(n int)
}

func newCounter(w workload, next message.Publisher) *counter {
	return &counter{next: next, delay: w.delay, seen: make([]atomic.Bool, w.events), done: make(chan struct{})}
}

func (c *counter) Publish(topic string, messages ...*message.Message) error {
	if c.delay > 0 {
		time.Sleep(c.delay)
	}
	if c.next != nil {
		if err := c.next.Publish(topic, messages...); err != nil {
			return err
		}
	}
	for _, msg := range messages {
		c.note(numberOf(msg.Payload))
	}
	return nil
}

func (c *counter) note(n int) {
	if c.seen[n].Swap(true) {
		return
	}
	if c.observe != nil {
		c.observe(n)
	}
	if c.arrived.Add(1) == int64(len(c.seen)) {
		close(c.done)
	}
}

func (*counter) Close() error { return nil }

// rate runs a forwarder until every event has arrived and it has stopped. One with a limit is stopped after that long.
func (c *counter) rate(t *testing.T, limit time.Duration, run func(context.Context) error) float64 {
	runtime.GC()
	if *profile != "" {
		file, err := os.Create(*profile)
		require.NoError(t, err)
		defer file.Close()
		require.NoError(t, pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	stop := testenv.Background(t, run)
	select {
	case <-c.done:
		stop()
	case <-time.After(cmp.Or(limit, 10*time.Minute)):
		require.NotZero(t, limit, "%d of %d events arrived", c.arrived.Load(), len(c.seen))
	}
	rate := float64(c.arrived.Load()) / time.Since(start).Seconds()
	stop()
	require.Positive(t, rate)
	return rate
}
