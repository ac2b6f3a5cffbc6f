//go:build unix

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var consumerRounds = flag.Int("consumer-rounds", 5, "with -full, the consumer's rounds in each setting; each has 12 faults and at least 60,000 events")

// roundLength is about how long a round's faults take.
const roundLength = 18 * time.Second

type consumerSetting struct {
	name             string
	broker, database testenv.Kind
	options          string
}

var consumerSettings = []consumerSetting{
	{"rabbitmq-quorum", testenv.RabbitMQ, testenv.Postgres, "?queue_type=quorum"},
	{"rabbitmq-classic", testenv.RabbitMQ, testenv.MySQL, ""},
	{"kafka", testenv.Kafka, testenv.Postgres, ""},
	{"nats", testenv.NATS, testenv.MySQL, ""},
	{"redis", testenv.Redis, testenv.Postgres, ""},
}

type consumerSize struct{ rounds, eventsInRound, concurrency int }

// backlog is the consumer's bound. It is low enough for the reading to pause after a freeze.
func (s consumerSize) backlog() int { return s.eventsInRound / 2 }

func TestChaosConsumer(t *testing.T) {
	program := testenv.Build(t, "tests/chaos/replica")
	if *full {
		fmt.Println("| Broker | Database | Events | Faults | Sent twice | Failed calls | Dead letters retried | Lost | Doubled | Out of order | Time |")
		for _, s := range consumerSettings {
			t.Run(s.name, func(t *testing.T) {
				d, _, err := testenv.CreateDatabase(t.Context(), s.database, testenv.Private(t, s.database).URL)
				require.NoError(t, err)
				if s.database == testenv.MySQL {
					d.URL += "?interpolateParams=true" // It saves time. The short run has the driver's default.
				}
				runConsumers(t, program, s, d, testenv.Private(t, s.broker).URL, consumerSize{*consumerRounds, 60_000, 24})
			})
		}
		return
	}
	// The short runs mostly wait, so all go side by side, whatever -parallel says.
	var running sync.WaitGroup
	for _, s := range consumerSettings {
		running.Go(func() {
			t.Run(s.name, func(t *testing.T) {
				runConsumers(t, program, s, testenv.NewDatabase(t, s.database), testenv.URL(t, s.broker), consumerSize{1, 4000, 4})
			})
		})
	}
	running.Wait()
}

// consumerRun is three replicas of a group, and their operator.
type consumerRun struct {
	t        *testing.T
	db       *gorm.DB
	group    outbox.Admin
	feed     *feed
	replicas []*replica
	retried  int
}

func runConsumers(t *testing.T, program string, s consumerSetting, d testenv.Database, brokerURL string, size consumerSize) {
	name, store, start := testenv.Name("chaos"), d.Outbox(t), time.Now()
	brokerURL += s.options
	c := &consumerRun{t: t, db: d.Gorm(t, gorm.Config{}), feed: newFeed(t, brokerURL, name)}
	require.NoError(t, c.db.AutoMigrate(&Tally{}))
	require.NoError(t, c.db.Create(new(make([]Tally, accounts))).Error)
	t.Cleanup(c.keepLogs)
	addReplica := func() {
		r := &replica{t: t, command: func() *exec.Cmd {
			return exec.Command(program, "-database", d.URL, "-broker", brokerURL, "-name", name, "-lease", lease.String(),
				"-concurrency", fmt.Sprint(size.concurrency), "-backlog", fmt.Sprint(size.backlog()))
		}}
		r.start()
		c.replicas = append(c.replicas, r)
	}

	// The first replica starts alone, so that the first long freeze is sure to hit the reader.
	c.feed.send()
	addReplica()
	testenv.Eventually(t, "the first replica reads", func() bool { return c.handled() > 0 })
	addReplica()
	addReplica()
	var err error
	c.group, err = store.Group(t.Context(), name)
	require.NoError(t, err)

	dice := rand.New(rand.NewPCG(*seed, 0))
	for round := range size.rounds {
		c.feedDuring(size.eventsInRound, func() { playRound(dice, c.replicas, round%len(c.replicas)) })
		// The next round starts with a backlog, which keeps the handlers busy while the reader is frozen.
		if t.Failed() || !c.await(func(handled int) bool { return handled >= int(c.feed.events.Load())-size.backlog() }) {
			break
		}
		t.Logf("round %d: %d of %d events are handled after %v", round+1, c.handled(), c.feed.events.Load(), time.Since(start).Round(time.Second))
	}
	if !t.Failed() {
		c.settle()
	}
	c.judge(s, time.Since(start))
}

// feedDuring publishes at the pace of so many events in a round, until both those are out and the faults are over.
func (c *consumerRun) feedDuring(events int, faults func()) {
	over := make(chan struct{})
	go func() {
		defer close(over)
		faults()
	}()
	pace := time.NewTicker(roundLength * wave / time.Duration(events))
	defer pace.Stop()
	for sent := 0; ; sent += wave {
		c.feed.send()
		c.retryDeadLetters()
		if sent+wave < events {
			<-pace.C
			continue
		}
		select {
		case <-over:
			return
		case <-pace.C:
		}
	}
}

func (c *consumerRun) retryDeadLetters() {
	n, err := c.group.Retry(c.t.Context(), outbox.Filter{State: outbox.Dead})
	assert.NoError(c.t, err)
	c.retried += n
}

func (c *consumerRun) handled() (n int) {
	require.NoError(c.t, c.db.Model(&Tally{}).Select("SUM(handled)").Scan(&n).Error)
	return n
}

// await retries dead letters until done reports true. It fails the test once the handlers have long stood still.
func (c *consumerRun) await(done func(handled int) bool) bool {
	for moved, before := time.Now(), 0; time.Since(moved) < testenv.Patience; time.Sleep(250 * time.Millisecond) {
		handled := c.handled()
		if done(handled) {
			return true
		}
		if handled > before {
			moved, before = time.Now(), handled
		}
		c.retryDeadLetters()
	}
	status, err := c.group.Status(c.t.Context())
	c.t.Errorf("nothing moves any more: %+v, %v", status, err)
	return false
}

// settle waits until all is handled and the group's store is empty. The last wave makes sure that the reader has come
// through what the broker repeats after the last faults.
func (c *consumerRun) settle() {
	c.feed.send()
	c.await(func(handled int) bool {
		if handled < int(c.feed.events.Load()) {
			return false
		}
		status, err := c.group.Status(c.t.Context())
		return err == nil && display.Backlog(status).N+status.Counts[outbox.Dead].N == 0
	})
}

func (c *consumerRun) judge(s consumerSetting, took time.Duration) {
	var tallies []Tally
	require.NoError(c.t, c.db.Find(&tallies).Error)
	verdict, err := CheckTallies(c.feed.accounts, tallies)
	require.NoError(c.t, err)
	faults, logs := 0, ""
	for _, r := range c.replicas {
		r.signal(0)
		faults, logs = faults+r.faults, logs+r.log()
	}
	fmt.Printf("| %s | %s | %d | %d | %d | %d | %d | %d | %d | %d | %v |\n", s.name, s.database, verdict.Events, faults, c.feed.duplicates.Load(),
		strings.Count(logs, "replica: poison"), c.retried, verdict.Lost, verdict.Duplicates, verdict.OutOfOrder, took.Round(time.Second))
	assert.Equal(c.t, Verdict{Report: Report{Events: int(c.feed.events.Load())}}, verdict)
	assert.Positive(c.t, c.retried, "dead letters were retried")
	for _, poison := range []Poison{Fails, Panics, IsPermanent} {
		assert.True(c.t, strings.Contains(logs, "replica: poison "+string(poison)), "a handler met the poison %q", poison)
	}
}

// keepLogs saves what the replicas wrote in a failed run.
func (c *consumerRun) keepLogs() {
	if !c.t.Failed() {
		return
	}
	file, err := os.CreateTemp("", "gormbox-replicas-*.log") //nolint:usetesting // It must outlive the test.
	require.NoError(c.t, err)
	defer file.Close()
	for i, r := range c.replicas {
		fmt.Fprintf(file, "== replica %d\n%s", i, r.log())
	}
	c.t.Log("the replicas' output is in", file.Name())
}
