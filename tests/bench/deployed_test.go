//go:build unix

package bench

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// A replica is a gorm.DB of its own, which hears nothing of the others' commits.
func replicas(t *testing.T, d testenv.Database, n int) (dbs []*gorm.DB, stores []outbox.Store) {
	for range n {
		db := d.Gorm(t, gorm.Config{})
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		store, err := gormplugin.Store(db)
		require.NoError(t, err)
		dbs, stores = append(dbs, db), append(stores, store)
	}
	return dbs, stores
}

// forwardEach runs a forwarder on each store, and waits until they have shared the partitions.
func forwardEach(t *testing.T, stores []outbox.Store, publisher message.Publisher) {
	for _, store := range stores {
		testenv.Background(t, forwarders(t, 1, store, publisher, outbox.RelayConfig{}))
	}
	awaitShares(t, stores[0], len(stores))
}

func awaitShares(t *testing.T, admin outbox.Admin, n int) {
	testenv.Eventually(t, "each has its share", func() bool {
		time.Sleep(100 * time.Millisecond)
		status, err := admin.Status(t.Context())
		lacks := func(name string) bool { return status.Owned(name) < len(status.Partitions)/n }
		return err == nil && status.Owned("") == 0 && (!*full || len(status.Forwarders) == n && !slices.ContainsFunc(status.Forwarders, lacks))
	})
}

func (s *shop) saveThrough(dbs []*gorm.DB) func(orderChanged) error {
	return func(event orderChanged) error {
		o := s.next()
		o.Record(event)
		return dbs[rand.N(len(dbs))].Save(o).Error
	}
}

func (s *shop) saveFor(peer watermillOutbox, topic string) func(orderChanged) error {
	return func(event orderChanged) error {
		return s.saveAnd(event, func(tx *sql.Tx, m outbox.Message) error {
			m.Topic = topic
			return peer.put(wsql.TxFromStdSQL(tx), m)
		})
	}
}

// A quiet outbox has about three events a second.
func quietly(t *testing.T, start func(*counter), save func(orderChanged) error) []float64 {
	return latency(t, max(scaled(21), 2), scaled(333700*time.Microsecond), start, save)[:1]
}

func TestLatencyWhenQuiet(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		among := func(name string, n int, forwarderApart bool) contender {
			return contender{name, func(t *testing.T) []float64 {
				d := testenv.NewDatabase(t, kind)
				s := newShop(t, d)
				dbs, stores := replicas(t, d, n)
				if forwarderApart {
					_, stores = replicas(t, d, 1)
				}
				return quietly(t, func(c *counter) { forwardEach(t, stores, c) }, s.saveThrough(dbs))
			}}
		}
		compare(t, 1, []string{"ms p50"}, among("five replicas", 5, false), among("one process", 1, false), among("a forwarder apart", 1, true),
			contender{"Watermill, 10 ms poll", func(t *testing.T) []float64 {
				d := testenv.NewDatabase(t, kind)
				s, peer := newShop(t, d), newWatermill(t, d, true)
				return quietly(t, func(c *counter) { testenv.Background(t, peer.forwarder(t, c)) }, s.saveFor(peer, ""))
			}})
	})
}

// TestLatencyToAHandler times an event from its Save to the end of its handler. One commit follows, for each contender.
func TestLatencyToAHandler(t *testing.T) {
	w := workload{database: testenv.Postgres, broker: testenv.RabbitMQ}
	through := func(t *testing.T) (workload, string, message.Publisher) {
		w, url := w.withDefaults(), testenv.URL(t, w.broker)
		publisher, err := broker.NewPublisher(url, nil)
		require.NoError(t, err)
		t.Cleanup(func() {
			require.NoError(t, publisher.Close())
			deleteQueue(t, url, w.topic)
		})
		return w, url, publisherFunc(func(_ string, msg *message.Message) error { return publisher.Publish(w.topic, msg) })
	}
	among := func(name string, n int) contender {
		return contender{name, func(t *testing.T) []float64 {
			w, url, publisher := through(t)
			d, b := testenv.NewDatabase(t, w.database), newBooks(t, w, 0)
			s := newShop(t, d)
			dbs, stores := replicas(t, d, n)
			return quietly(t, func(c *counter) {
				consuming, groups := replicas(t, b.database, n)
				for _, b.db = range consuming {
					b.handled = c
					testenv.Background(t, b.consumer(t, url, w.topic).Run)
				}
				forwardEach(t, stores, publisher)
				var group outbox.Admin
				testenv.Eventually(t, "the group runs", func() bool {
					group, _ = groups[0].Group(t.Context(), "books")
					return group != nil
				})
				awaitShares(t, group, n)
			}, s.saveThrough(dbs))
		}}
	}
	compare(t, 1, []string{"ms p50"}, among("five replicas of each", 5), among("one of each", 1), contender{"Watermill, 10 ms poll", func(t *testing.T) []float64 {
		w, url, publisher := through(t)
		d, b := testenv.NewDatabase(t, w.database), newBooks(t, w, 0)
		s, peer := newShop(t, d), newWatermill(t, d, true)
		return quietly(t, func(c *counter) {
			b.handled = c
			testenv.Background(t, b.router(t, url, w.topic))
			testenv.Background(t, peer.forwarder(t, publisher))
		}, s.saveFor(peer, ""))
	}})
}

func TestIdleReplicas(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		compare(t, 1, []string{"round trips/s", "ms at most for a plain INSERT"}, contender{"ten replicas", func(t *testing.T) []float64 {
			d := testenv.NewDatabase(t, kind)
			o, proxy, period := d.Outbox(t), testenv.NewProxy(t, d.URL), scaled(10*time.Second)
			_, stores := replicas(t, testenv.Database{Kind: kind, URL: proxy.URL}, 10)
			arrived := make(chan time.Time, 1)
			forwardEach(t, stores, publisherFunc(func(string, *message.Message) error {
				arrived <- time.Now()
				return nil
			}))
			time.Sleep(scaled(3 * time.Second))
			before := proxy.Requests.Load()
			time.Sleep(period)
			roundTrips, longest := float64(proxy.Requests.Load()-before)/period.Seconds(), time.Duration(0)
			for n := range scaled(12) {
				time.Sleep(scaled(417 * time.Millisecond))
				require.NoError(t, o.Put(t.Context(), testenv.Event(strconv.Itoa(n), "")))
				stored := time.Now()
				longest = max(longest, (<-arrived).Sub(stored))
			}
			return []float64{roundTrips, milliseconds(longest)}
		}})
	})
}

// TestSteadyWriters runs 16 writers for longer turns than TestWrite, so that a forwarder settles.
func TestSteadyWriters(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		d := testenv.NewDatabase(t, kind)
		s, apart := newShop(t, d), d.Outbox(t)
		own, err := gormplugin.Store(s.with)
		require.NoError(t, err)
		writers := writesFor("", 16, time.Second, s.save(1))
		alone := contender{"writers alone", func(t *testing.T) []float64 {
			time.Sleep(scaled(time.Second))
			return writers.measure(t)
		}}
		beside := func(name string, store outbox.Store) contender {
			return contender{name, func(t *testing.T) []float64 {
				forwardEach(t, []outbox.Store{store}, newCounter(workload{events: 100}, nil))
				testenv.AwaitCount(t, apart, outbox.Pending, 0)
				time.Sleep(scaled(time.Second)) // A new forwarder surveys often.
				defer testenv.AwaitCount(t, apart, outbox.Pending, 0)
				return writers.measure(t)
			}}
		}
		// A ratio above 1 is what the others lose.
		compare(t, 2**rounds+1, []string{"writes/s"}, alone, beside("with a forwarder", own.WithPool(d.Open(t))), beside("with a forwarder apart", apart))
	})
}

// watchServer opens all of a pool's connections. The function returns the processor time of their threads in the server, on Linux.
func watchServer(t *testing.T, kind testenv.Kind, pool *sql.DB) func() time.Duration {
	query := "SELECT thread_os_id FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
	if kind == testenv.Postgres {
		query = "SELECT pg_backend_pid()"
	}
	threads := make([]int, 8)
	pool.SetMaxOpenConns(len(threads))
	for i := range threads {
		conn, err := pool.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.QueryRowContext(t.Context(), query).Scan(&threads[i]))
	}
	return func() (total time.Duration) {
		for _, id := range threads {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", id)) // Zero shows in the figure.
			var nanoseconds int64
			_, _ = fmt.Sscan(string(stat), &nanoseconds)
			total += time.Duration(nanoseconds)
		}
		return total
	}
}

// TestCostOfAnEvent counts what a forwarder in the writers' process asks of the database, at steady rates.
func TestCostOfAnEvent(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		for _, rate := range []int{100, 1000, 5000} {
			type setUp func(t *testing.T, d testenv.Database, pool *sql.DB, c *counter) (write func(...outbox.Message) error, run func(context.Context) error)
			cost := func(name string, prepare setUp) contender {
				return contender{name, func(t *testing.T) []float64 {
					d, w := testenv.NewDatabase(t, kind), workload{events: 3 * rate}.withDefaults()
					proxy, publisher := testenv.NewProxy(t, d.URL), newCounter(w, nil)
					pool := testenv.Database{Kind: kind, URL: proxy.URL}.Open(t)
					serverTime := watchServer(t, kind, pool)
					write, run := prepare(t, d, pool, publisher)
					testenv.Background(t, run)
					time.Sleep(scaled(1500 * time.Millisecond))
					busy, requests := serverTime(), proxy.Requests.Load()
					writeSteadily(t, w, rate, write)
					<-publisher.done
					requests = proxy.Requests.Load() - requests
					return []float64{float64(requests) / float64(w.events), float64((serverTime() - busy).Microseconds()) / float64(w.events)}
				}}
			}
			t.Run(strconv.Itoa(rate)+" a second", func(t *testing.T) {
				compare(t, 1, []string{"round trips", "µs of the server"},
					cost("gormbox", func(t *testing.T, d testenv.Database, pool *sql.DB, c *counter) (func(...outbox.Message) error, func(context.Context) error) {
						o := d.Outbox(t)
						return func(batch ...outbox.Message) error {
							defer o.Wake()
							return o.Put(t.Context(), batch...)
						}, forwarders(t, 1, o.WithPool(pool), c, outbox.RelayConfig{})
					}),
					cost("Watermill, 10 ms poll", func(t *testing.T, d testenv.Database, pool *sql.DB, c *counter) (func(...outbox.Message) error, func(context.Context) error) {
						peer := newWatermill(t, d, true)
						return func(batch ...outbox.Message) error { return peer.put(wsql.BeginnerFromStdSQL(peer.db), batch...) },
							watermillOutbox{pool, peer.config}.forwarder(t, c)
					}))
			})
		}
	})
}

// writeSteadily makes up to 1,000 commits a second.
func writeSteadily(t *testing.T, w workload, rate int, write func(...outbox.Message) error) {
	var writers errgroup.Group
	writers.SetLimit(8)
	start, sent := time.Now(), 0
	for batch := range slices.Chunk(slices.Concat(slices.Collect(w.batches())...), max(1, rate/1000)) {
		time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / time.Duration(rate))))
		writers.Go(func() error { return write(batch...) })
		sent += len(batch)
	}
	require.NoError(t, writers.Wait())
}

func TestFarAway(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		even := workload{database: kind, broker: testenv.RabbitMQ, distance: time.Millisecond, keys: 2000, events: 50_000}
		skewed := even
		skewed.skewed, skewed.events = true, 10_000
		compare(t, 1, perSecond, drain("2,000 even keys", even, 1, outbox.RelayConfig{}), drain("Zipf keys", skewed, 1, outbox.RelayConfig{}))
	})
}
