//go:build unix

package bench

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// latency saves events at a steady pace. It times each from just before its Save to its publish, and the Save alone.
func latency(t *testing.T, events int, gap time.Duration, deliverTo func(*counter), save func(orderChanged) error) []float64 {
	warmUp := events / 10 // The first ones come after a quiet spell.
	events += warmUp
	publisher, began, took := newCounter(workload{events: events}, nil), make([]atomic.Int64, events), make([]time.Duration, events)
	start, saving := time.Now(), make([]float64, events)
	publisher.observe = func(n int) { took[n] = time.Since(start) - time.Duration(began[n].Load()) }
	deliverTo(publisher)
	time.Sleep(scaled(300 * time.Millisecond))
	for n := range events {
		time.Sleep(gap - time.Since(start)%gap)
		began[n].Store(int64(time.Since(start)))
		require.NoError(t, save(orderChanged{Note: fmt.Sprintf("%0*d", numberWidth, n) + changed.Note}))
		saving[n] = milliseconds(time.Since(start) - time.Duration(began[n].Load()))
	}
	<-publisher.done
	took = slices.Sorted(slices.Values(took[warmUp:]))
	return []float64{milliseconds(took[len(took)/2]), milliseconds(took[len(took)*99/100]), median(saving)}
}

func TestLatency(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		const gap = 10*time.Millisecond + 370*time.Microsecond // It must not keep step with a poll.
		ours := func(name string, sameProcess bool, events int, gap time.Duration) contender {
			return contender{name, func(t *testing.T) []float64 {
				d := testenv.NewDatabase(t, kind)
				s := newShop(t, d)
				store, err := gormplugin.Store(s.with)
				require.NoError(t, err)
				if !sameProcess {
					store = d.Outbox(t).Store
				}
				return latency(t, scaled(events), gap,
					func(c *counter) { forwardEach(t, []outbox.Store{store}, c) }, s.saveThrough([]*gorm.DB{s.with}))
			}}
		}
		units := []string{"ms p50", "ms p99", "ms p50 for the Save"}
		compare(t, *rounds, units, ours("gormbox", true, 300, gap), ours("gormbox, forwarder apart", false, 300, gap),
			contender{"Watermill, 10 ms poll", func(t *testing.T) []float64 {
				d := testenv.NewDatabase(t, kind)
				s, peer := newShop(t, d), newWatermill(t, d, true)
				return latency(t, scaled(300), gap,
					func(c *counter) { testenv.Background(t, peer.forwarder(t, c)) }, s.saveFor(peer, ""))
			}})
	})
}

type queryCounter struct{ atomic.Int64 }

func (c *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestIdle(t *testing.T) {
	compare(t, 1, []string{"queries/s", "% of a core"}, contender{"gormbox", func(t *testing.T) []float64 {
		d, queries, period := testenv.NewDatabase(t, testenv.Postgres), &queryCounter{}, scaled(10*time.Second)
		config, err := pgx.ParseConfig(d.URL)
		require.NoError(t, err)
		config.Tracer = queries
		db := stdlib.OpenDB(*config)
		defer db.Close()
		defer testenv.Relay(t, d.Outbox(t).WithPool(db), &testenv.Sink{}, outbox.RelayConfig{})()
		time.Sleep(scaled(3 * time.Second))
		before, busy := queries.Load(), processorTime(t)
		time.Sleep(period)
		return []float64{float64(queries.Load()-before) / period.Seconds(), 100 * float64(processorTime(t)-busy) / float64(period)}
	}})
}
