package inbox_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

var errHandler = errors.New("the handler failed")

func TestReplicasHandleEachEventOnceAndInOrder(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		var calls atomic.Int64
		flaky := func(ctx context.Context, tx *gorm.DB, event changed) error {
			err := record(ctx, tx, event)
			switch calls.Add(1) % 40 {
			case 7:
				return errHandler
			case 23:
				panic("boom")
			}
			return err
		}
		config := inbox.ConsumerConfig{Lease: 2 * time.Second}
		stopFirst := a.consume(config, flaky)
		replicaOn(t, a.d, gorm.Config{PrepareStmt: true}).consume(config, flaky)
		a.forward()
		want := a.send(30, 15)
		testenv.Eventually(t, "some are handled", func() bool { return calls.Load() > 100 })
		replicaOn(t, a.d, gorm.Config{SkipDefaultTransaction: true}).consume(config, flaky)
		stopFirst()
		a.awaitEffects(want)
	})
}

func TestAFailingEventHoldsOnlyItsKey(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		var mended atomic.Bool
		a.consume(inbox.ConsumerConfig{MaxAttempts: 3}, func(ctx context.Context, tx *gorm.DB, event changed) error {
			err := record(ctx, tx, event)
			if event.N != 1 || mended.Load() {
				return err
			}
			switch inbox.MessageOf(ctx).Key.ID {
			case "0":
				return errHandler
			case "1":
				return outbox.Permanent(errHandler)
			case "2":
				return outbox.Unavailable(errHandler)
			case "3":
				var unmade map[int]int
				unmade[0]++ //nolint:staticcheck // It is meant to panic.
			}
			return err
		})
		a.forward()
		want := a.send(6, 3)
		require.Equal(t, errHandler.Error(), a.awaitError(outbox.Dead, "0"))
		require.Equal(t, errHandler.Error(), a.awaitError(outbox.Dead, "1"))
		require.Regexp(t, `panicked at consumer_test.go:\d+: assignment`, a.awaitError(outbox.Dead, "3"))
		a.awaitEffects(map[string][]int{"0": {0}, "1": {0}, "2": {0}, "3": {0}, "4": want["4"], "5": want["5"]})
		a.awaitError(outbox.Held, "2")

		_, err := a.books().Discard(t.Context(), outbox.Filter{Key: outbox.Key{ID: "1"}})
		require.NoError(t, err)
		mended.Store(true)
		retried, err := a.books().Retry(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		require.Equal(t, 2, retried)
		want["1"] = []int{0, 2}
		a.awaitEffects(want)
	})
}

func TestAHandlerThatOutlivesItsTimeoutCannotCommit(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		var calls atomic.Int64
		wake, lateWrite := make(chan struct{}), make(chan error, 1)
		a.consume(inbox.ConsumerConfig{Timeout: 2 * time.Second}, func(ctx context.Context, tx *gorm.DB, event changed) error {
			err := record(ctx, tx, event)
			if calls.Add(1) == 1 {
				<-wake
				lateWrite <- record(ctx, tx.WithContext(t.Context()), event)
				return nil
			}
			return err
		})
		a.forward()
		want := a.send(1, 3)
		a.awaitEffects(want)
		close(wake)
		require.Error(t, <-lateWrite)
		testenv.AwaitCount(t, a.books(), outbox.Held, 0)
		require.Equal(t, want, a.effects())
	})
}

func TestAReplicaThatHasLostItsLeaseIsNotOvertaken(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			a := newApp(t, testenv.NewDatabase(t, kind))
			entered, wake := make(chan struct{}, 100), make(chan struct{})
			stuck := replicaOn(t, a.d, gorm.Config{})
			stuck.consume(inbox.ConsumerConfig{Lease: time.Second, Concurrency: 2}, func(ctx context.Context, tx *gorm.DB, event changed) error {
				entered <- struct{}{}
				<-wake
				return record(ctx, tx, event)
			})
			a.forward()
			want := a.send(2, 3)
			<-entered
			<-entered
			stuck.DB.SetMaxOpenConns(2) // Its handlers have both, so it cannot renew its lease.
			a.consume(inbox.ConsumerConfig{Lease: time.Second, Concurrency: 2}, record)
			require.Contains(t, a.awaitError(outbox.Held, "0"), "an earlier attempt has not ended")
			require.NoError(t, a.Put(t.Context(), testenv.Event("other", `{"N": 0}`)))
			a.awaitEffects(map[string][]int{"other": {0}})

			close(wake)
			stuck.DB.SetMaxOpenConns(10)
			want["other"] = []int{0}
			a.awaitEffects(want)
		})
	}
}

func TestConcurrencyBoundsSlowHandlersTooAndLeavesRoomForOtherTopics(t *testing.T) {
	t.Parallel()
	a := newApp(t, testenv.NewDatabase(t, testenv.Postgres))
	var running, entered atomic.Int64
	consumer := a.consumer(local.NewSource(), inbox.ConsumerConfig{Concurrency: 4, Timeout: time.Second})
	inbox.Handle(consumer, "orders", func(ctx context.Context, _ *gorm.DB, _ changed) error {
		defer running.Add(-1)
		entered.Add(1)
		if n := running.Add(1); n > 3 {
			t.Errorf("%d handlers run at once", n)
		}
		<-ctx.Done()
		return ctx.Err()
	})
	inbox.Handle(consumer, "healthy", record)
	a.run(consumer)
	a.forward()
	a.send(50, 1)
	testenv.Eventually(t, "the first have timed out", func() bool { return entered.Load() > 8 })
	require.NoError(t, a.Put(t.Context(), testenv.To("healthy", testenv.Event("0", `{"N": 7}`))...))
	a.awaitEffects(map[string][]int{"0": {7}})
}

func TestAnEventThatWaitsForAnotherTopicDoesNotHoldIt(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		source, publish := channel(t)
		consumer := a.consumer(source, inbox.ConsumerConfig{})
		inbox.Handle(consumer, "orders", record)
		inbox.Handle(consumer, "payments", func(ctx context.Context, tx *gorm.DB, event changed) error {
			return cmp.Or(tx.First(&effect{}).Error, record(ctx, tx, event))
		})
		a.run(consumer)
		publish("payments", changeMessage("same ID", "1", `{"N": 2}`))
		a.awaitError(outbox.Held, "1")
		publish("orders", changeMessage("same ID", "1", `{"N": 1}`))
		a.awaitEffects(map[string][]int{"1": {1, 2}})
	})
}

func TestReadingPausesAtTheBoundButNotForAFailingKey(t *testing.T) {
	t.Parallel()
	a := newApp(t, testenv.NewDatabase(t, testenv.MySQL))
	source, publish := channel(t)
	consumer, proceed := a.consumer(source, inbox.ConsumerConfig{MaxBacklog: 10}), make(chan struct{})
	inbox.Handle(consumer, "orders", func(ctx context.Context, tx *gorm.DB, event changed) error {
		if inbox.MessageOf(ctx).Key.ID == "poison" {
			return outbox.Permanent(errHandler)
		}
		<-proceed
		return record(ctx, tx, event)
	})
	a.run(consumer)
	for n := range 25 {
		publish("orders", changeMessage(fmt.Sprint("poison ", n), "poison", "{}"))
	}
	testenv.AwaitCount(t, a.books(), outbox.Waiting, 24)
	_, err := a.books().Discard(t.Context(), outbox.Filter{State: outbox.Waiting})
	require.NoError(t, err)

	var acknowledged atomic.Int64
	want := map[string][]int{}
	for n := range 30 {
		want["1"] = append(want["1"], n)
	}
	go func() {
		for n := range 30 {
			publish("orders", changeMessage(strconv.Itoa(n), "1", fmt.Sprintf(`{"N": %d}`, n)))
			acknowledged.Add(1)
		}
	}()
	testenv.Eventually(t, "the bound is reached", func() bool { return acknowledged.Load() >= 10 })
	time.Sleep(time.Second)
	require.EqualValues(t, 10, acknowledged.Load())
	close(proceed)
	a.awaitEffects(want)
}

func TestNothingIsAcknowledgedOrBlamedWhileTheDatabaseIsAway(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			a := newApp(t, testenv.NewDatabase(t, kind))
			proxy := testenv.NewProxy(t, a.d.URL)
			source, publish := channel(t)
			consumer := replicaOn(t, testenv.Database{Kind: kind, URL: proxy.URL}, gorm.Config{}).consumer(source, inbox.ConsumerConfig{MaxAttempts: 1})
			entered, cut := make(chan struct{}, 100), make(chan struct{})
			inbox.Handle(consumer, "orders", func(ctx context.Context, tx *gorm.DB, event changed) error {
				entered <- struct{}{}
				<-cut
				if event.N == 1 { // This one fails at its commit.
					return nil
				}
				return record(ctx, tx, event)
			})
			a.run(consumer)
			publish("orders", changeMessage("a", "1", `{"N": 0}`))
			publish("orders", changeMessage("b", "2", `{"N": 1}`))
			<-entered
			<-entered
			proxy.Refuse.Store(true)
			proxy.Cut()
			close(cut)
			acknowledged := make(chan struct{})
			go func() {
				publish("orders", changeMessage("c", "2", `{"N": 2}`))
				close(acknowledged)
			}()
			select {
			case <-acknowledged:
				t.Fatal("it was acknowledged without a database")
			case <-time.After(time.Second):
			}
			proxy.Refuse.Store(false)
			a.awaitEffects(map[string][]int{"1": {0}, "2": {2}})
		})
	}
}

func TestManyFailingKeysDoNotSlowTheOthers(t *testing.T) {
	t.Parallel()
	a := newApp(t, testenv.NewDatabase(t, testenv.Postgres))
	a.consume(inbox.ConsumerConfig{}, func(ctx context.Context, tx *gorm.DB, event changed) error {
		if event.N == 0 {
			return errHandler
		}
		return record(ctx, tx, event)
	})
	a.forward()
	a.send(300, 1)
	testenv.AwaitCount(t, a.books(), outbox.Held, 300)
	held, err := a.books().List(t.Context(), outbox.Filter{State: outbox.Held}, 0, 300)
	require.NoError(t, err)
	for _, entry := range held.Entries {
		require.NotContains(t, entry.LastError, relay.TopicFails)
	}
	require.NoError(t, a.Put(t.Context(), testenv.Event("healthy", `{"N": 1}`)))
	a.awaitEffects(map[string][]int{"healthy": {1}})
}

func TestGroupsLeaveTheirPoolAConnection(t *testing.T) {
	t.Parallel()
	a := newApp(t, testenv.NewDatabase(t, testenv.Postgres))
	small := replicaOn(t, a.d, gorm.Config{})
	small.DB.SetMaxOpenConns(4)
	var entered atomic.Int64
	proceed := make(chan struct{})
	for _, group := range []string{"books", "mail"} {
		small.consume(inbox.ConsumerConfig{Group: group, Concurrency: 2}, func(ctx context.Context, tx *gorm.DB, event changed) error {
			entered.Add(1)
			<-proceed
			return record(ctx, tx, event)
		})
	}
	a.forward()
	a.send(2, 1)
	testenv.Eventually(t, "three handlers run", func() bool { return entered.Load() >= 3 })
	time.Sleep(500 * time.Millisecond)
	require.EqualValues(t, 3, entered.Load())
	close(proceed)
	a.awaitEffects(map[string][]int{"0": {0, 0}, "1": {0, 0}})
}

func TestEveryGroupGetsEveryEventWithoutABroker(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		a.forward()
		want := a.send(3, 2)
		testenv.Eventually(t, "the events are held for want of a consumer", func() bool {
			held, _ := a.Show(t.Context(), outbox.Filter{State: outbox.Held})
			return strings.Contains(held.LastError, `no consumer has a handler for the topic "orders"`)
		})
		replica := replicaOn(t, a.d, gorm.Config{})
		stop := replica.consume(inbox.ConsumerConfig{Retention: time.Hour}, record)
		a.awaitEffects(want)
		stop()

		// One group is stopped, and the other has not started yet.
		var mails atomic.Int64
		mail := a.consumer(local.NewSource(), inbox.ConsumerConfig{Group: "mail"})
		inbox.Handle(mail, "orders", func(context.Context, *gorm.DB, changed) error {
			mails.Add(1)
			return nil
		})
		require.NoError(t, a.Put(t.Context(), testenv.Event("0", `{"N": 2}`)))
		testenv.AwaitCount(t, a.books(), outbox.Pending, 1)
		a.run(mail)
		replica.consume(inbox.ConsumerConfig{}, record)
		want["0"] = append(want["0"], 2)
		a.awaitEffects(want)
		testenv.Eventually(t, "the mail is sent", func() bool { return mails.Load() == 1 })

		replayed, err := a.books().Replay(t.Context(), outbox.Filter{Key: outbox.Key{ID: "1"}})
		require.NoError(t, err)
		require.Equal(t, 2, replayed)
		want["1"] = []int{0, 1, 0, 1}
		a.awaitEffects(want)

		subscribed, err := a.Unsubscribe(t.Context(), "books", "orders")
		require.NoError(t, err)
		require.True(t, subscribed)
		require.NoError(t, a.Put(t.Context(), testenv.Event("0", `{"N": 3}`)))
		testenv.Eventually(t, "the mail is sent", func() bool { return mails.Load() == 2 })
		testenv.AwaitCount(t, a.books(), outbox.Pending, 0)
		require.Equal(t, want, a.effects())
	})
}

func TestAReplicaHoldsTheEventsOfATopicThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	a := newApp(t, testenv.NewDatabase(t, testenv.Postgres))
	a.consume(inbox.ConsumerConfig{}, record)()
	older := a.consumer(local.NewSource(), inbox.ConsumerConfig{MaxAttempts: 1})
	inbox.Handle(older, "payments", record)
	stop := a.run(older)
	a.forward()
	want := a.send(1, 2)
	require.Contains(t, a.awaitError(outbox.Held, "0"), "no handler for the topic")
	stop()
	a.consume(inbox.ConsumerConfig{}, record)
	a.awaitEffects(want)
}
