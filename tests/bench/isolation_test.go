package bench

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var errRefused = errors.New("refused")

// staleOutbox returns an outbox whose statistics are those of empty tables, and the same with a statement timeout of 2 s.
func staleOutbox(t *testing.T, kind testenv.Kind) (o testenv.Outbox, hurried outbox.Store) {
	d := testenv.NewDatabase(t, kind)
	o = d.Outbox(t)
	freeze, timeout := "ALTER TABLE outbox_%s STATS_AUTO_RECALC = 0", "?max_execution_time=2000"
	if kind == testenv.Postgres {
		freeze, timeout = "ALTER TABLE outbox_%s SET (autovacuum_analyze_threshold = 2000000000); ANALYZE outbox_%[1]s", "&statement_timeout="+url.QueryEscape("2s")
	}
	for _, table := range []string{"events", "parked"} {
		_, err := o.DB.Exec(fmt.Sprintf(freeze, table))
		require.NoError(t, err)
	}
	d.URL += timeout
	return o, o.WithPool(d.Open(t))
}

// publisherFunc is a Watermill publisher.
type publisherFunc func(topic string, msg *message.Message) error

func (f publisherFunc) Publish(topic string, messages ...*message.Message) error {
	return f(topic, messages[0])
}
func (publisherFunc) Close() error { return nil }

// watchHeap returns a function that gives the largest heap so far in MiB, garbage included.
func watchHeap(t *testing.T) (peak func() float64) {
	runtime.GC()
	var largest uint64
	stop := testenv.Background(t, func(ctx context.Context) error {
		for heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			metrics.Read(heap)
			largest = max(largest, heap[0].Value.Uint64())
		}
		return nil
	})
	return func() float64 {
		stop()
		return float64(largest) / (1 << 20)
	}
}

func morePendingThan(t *testing.T, o testenv.Outbox, n int) bool {
	left, err := o.Select(t.Context(), outbox.Filter{State: outbox.Pending}, n+1)
	require.NoError(t, err)
	return len(left) > n
}

// beside times 50 healthy events a second for 5 s, from when a forwarder has had some time with a backlog on another topic.
func beside(name string, kind testenv.Kind, w workload, after time.Duration, publish func(context.Context) error) contender {
	return contender{name, func(t *testing.T) []float64 {
		o, store := staleOutbox(t, kind)
		fill(t, o, w.withDefaults())
		var (
			mu   sync.Mutex
			took []float64
		)
		peakHeap, start := watchHeap(t), time.Now()
		stop := testenv.Background(t, forwarders(t, 1, store, publisherFunc(func(topic string, msg *message.Message) error {
			if topic != "healthy" {
				return publish(msg.Context())
			}
			written, err := time.Parse(time.RFC3339Nano, msg.Metadata[outbox.MetadataOccurredAt])
			mu.Lock()
			defer mu.Unlock()
			took = append(took, milliseconds(time.Since(written)))
			return err
		}), outbox.RelayConfig{Logger: testenv.Quiet}))
		// A long wait ends early once the backlog has left the pending table.
		cleared := time.Duration(0)
		for cleared == 0 && time.Since(start) < scaled(after) {
			time.Sleep(scaled(time.Second))
			if !morePendingThan(t, o, 5000) {
				cleared = time.Since(start)
			}
		}
		time.Sleep(scaled(10*time.Second) - time.Since(start))
		events := scaled(250)
		for n := range events {
			m := testenv.Event(fmt.Sprint("healthy ", n), "")
			m.Topic = "healthy"
			require.NoError(t, o.Put(t.Context(), m))
			o.Wake()
			time.Sleep(20 * time.Millisecond)
		}
		testenv.Eventually(t, "the healthy events have arrived", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(took) >= events
		})
		heap := peakHeap()
		stop()
		slices.Sort(took)
		return []float64{took[len(took)*99/100], heap, cleared.Seconds()}
	}}
}

func TestBesideABrokenTopic(t *testing.T) {
	works := func(context.Context) error { return nil }
	refused := func(context.Context) error { return errRefused }
	hangsFor := func(length time.Duration) func(context.Context) error {
		return func(ctx context.Context) error {
			select {
			case <-ctx.Done():
			case <-time.After(scaled(length)):
			}
			return ctx.Err()
		}
	}
	units := []string{"ms p99", "MiB of heap", "s to clear the pending table"}
	for _, size := range []struct {
		name        string
		events, few int
		after       time.Duration
	}{{"100,000", 100_000, 20_000, 10 * time.Second}, {"1,000,000", 1_000_000, 1_000_000, 2 * time.Minute}} {
		if !*full && size.events > 100_000 {
			continue
		}
		t.Run(size.name, func(t *testing.T) {
			each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
				keys := workload{events: size.few, keys: 1 << 30}
				compare(t, 1, units,
					beside("healthy", kind, workload{events: size.events}, size.after, works),
					beside("refused", kind, workload{events: size.events}, size.after, refused),
					beside("hanging", kind, keys, size.after, hangsFor(time.Minute)),
					beside("slow", kind, keys, size.after, hangsFor(3*time.Second)))
			})
		})
	}
}

func TestATenthRefused(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		drainOf := func(name string, refuses bool) contender {
			return contender{name, func(t *testing.T) []float64 {
				w := workload{events: 50_000, keys: 1 << 30, broker: testenv.RabbitMQ}.withDefaults()
				o, store := staleOutbox(t, kind)
				fill(t, o, w)
				publisher, healthy, done := publisherFor(t, w), atomic.Int64{}, make(chan time.Time, 1)
				start := time.Now()
				testenv.Background(t, forwarders(t, 1, store, publisherFunc(func(topic string, msg *message.Message) error {
					bad := numberOf(msg.Payload)%10 == 0
					if bad && refuses {
						return errRefused
					}
					err := publisher.Publish(topic, msg)
					if err == nil && !bad && healthy.Add(1) == int64(w.events*9/10) {
						done <- time.Now()
					}
					return err
				}), outbox.RelayConfig{Logger: testenv.Quiet}))
				return []float64{(<-done).Sub(start).Seconds()}
			}}
		}
		compare(t, *rounds, []string{"s for the healthy keys"}, drainOf("a tenth refused", true), drainOf("none refused", false))
	})
}

func TestHeldKeys(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		for name, broker := range map[string]testenv.Kind{"to nowhere": "", "to RabbitMQ": testenv.RabbitMQ} {
			w := workload{database: kind, broker: broker, keys: 1 << 30}
			mended := contender{"once mended", func(t *testing.T) []float64 {
				w := w.withDefaults()
				o, store := staleOutbox(t, kind)
				fill(t, o, w)
				publisher, calls, works, first := publisherFor(t, w), atomic.Int64{}, atomic.Bool{}, make(chan time.Time, 1)
				noteFirst := sync.OnceFunc(func() { first <- time.Now() })
				publisher.observe = func(int) { noteFirst() }
				stop := testenv.Background(t, forwarders(t, 1, store, publisherFunc(func(topic string, msg *message.Message) error {
					if !works.Load() {
						calls.Add(1)
						return errRefused
					}
					return publisher.Publish(topic, msg)
				}), outbox.RelayConfig{Logger: testenv.Quiet}))
				for morePendingThan(t, o, 0) {
					time.Sleep(scaled(time.Second))
				}
				before, watched := calls.Load(), scaled(4*time.Second)
				time.Sleep(watched)
				probes, mendedAt := float64(calls.Load()-before)/watched.Seconds(), time.Now()
				works.Store(true)
				began := <-first
				<-publisher.done
				stop()
				return []float64{float64(w.events) / time.Since(began).Seconds(), probes, began.Sub(mendedAt).Seconds()}
			}}
			t.Run(name, func(t *testing.T) {
				compare(t, 1, []string{"events/s", "publishes/s while down", "s until the first"}, mended, gormbox(w))
			})
		}
	})
}

// TestManyTopics times the return from an outage of 20 s, with two events in each of 10,000 topics.
func TestManyTopics(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		compare(t, 1, []string{"s until the first", "s until the last"}, contender{"once mended", func(t *testing.T) []float64 {
			o, store := staleOutbox(t, kind)
			backlog, want := testenv.Grid(scaled(10_000), 2)
			for i := range backlog {
				backlog[i].Topic = "topic " + backlog[i].Key.ID
			}
			require.NoError(t, o.Put(t.Context(), backlog...))
			mendedAt := time.Now().Add(scaled(20 * time.Second))
			sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
				if time.Now().Before(mendedAt) {
					return errRefused
				}
				return nil
			}}
			testenv.Relay(t, store, sink, outbox.RelayConfig{})
			sink.Await(t, 1)
			first := time.Since(mendedAt)
			sink.Await(t, len(backlog))
			require.Equal(t, want, sink.Payloads())
			return []float64{first.Seconds(), time.Since(mendedAt).Seconds()}
		}})
	})
}

// TestOneForwarderIsUseless times events for all keys, with a working forwarder beside one that is cut off or keeps crashing.
func TestOneForwarderIsUseless(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		useless := func(name string, disturb func(t *testing.T, d testenv.Database, store outbox.Store, lease time.Duration)) contender {
			return contender{name, func(t *testing.T) []float64 {
				d, w, lease := testenv.NewDatabase(t, kind), workload{events: 2000}.withDefaults(), max(scaled(10*time.Second), time.Second)
				o, publisher := d.Outbox(t), newCounter(w, nil)
				disturb(t, d, o, lease)
				testenv.Eventually(t, "it owns every partition", func() bool {
					status, err := o.Status(t.Context())
					return err == nil && status.Owned("") == 0
				})
				fill(t, o, w)
				rate := publisher.rate(t, 0, forwarders(t, 1, o, publisher, outbox.RelayConfig{Logger: testenv.Quiet, Lease: lease}))
				return []float64{float64(w.events) / rate}
			}}
		}
		program := testenv.Build(t, "cmd/gormbox")
		compare(t, 1, []string{"s until all have arrived"},
			useless("cut off", func(t *testing.T, _ testenv.Database, store outbox.Store, lease time.Duration) {
				testenv.Background(t, forwarders(t, 1, store, publisherFunc(func(string, *message.Message) error { return outbox.Unavailable(errRefused) }),
					outbox.RelayConfig{Logger: testenv.Quiet, Lease: lease}))
			}),
			useless("killed every second", func(t *testing.T, d testenv.Database, _ outbox.Store, lease time.Duration) {
				args := strings.Fields("forward --metrics-listen 127.0.0.1:0 --broker amqp://127.0.0.1:" + testenv.FreePort() + " --lease " + lease.String())
				testenv.Background(t, func(ctx context.Context) error {
					for ctx.Err() == nil {
						life, cancel := context.WithTimeout(ctx, time.Second)
						_ = exec.CommandContext(life, program, append(args, "--database", d.URL)...).Run() // It reports the kill.
						cancel()
					}
					return nil
				})
			}))
	})
}
