//go:build unix

package chaos

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
)

var (
	failovers     = flag.Int("failovers", 30, "with -full, the failovers on each database")
	failoverKinds = flag.String("failover-kinds", "killed,silent,early,demoted", "with -full, the kinds of failover, which take turns")
	forwarderLog  = flag.Bool("forwarder-log", false, "show what the forwarders log during failovers")
)

// resumeLimit is how soon after a promotion every key must be delivered again. Only -full asserts it.
const resumeLimit = 15 * time.Second

// The kinds of failover.
const (
	killed  = "killed"  // The primary dies, and its connections are reset.
	silent  = "silent"  // The primary dies, and its connections stay open without an answer.
	early   = "early"   // The primary dies, and the address moves to the standby seconds before it is promoted.
	demoted = "demoted" // The primary becomes read-only, and its connections stay open.
)

func TestChaosFailover(t *testing.T) {
	require.NoError(t, mysql.SetLogger(&mysql.NopLogger{})) // The driver would print a line for each broken connection.
	for database, kinds := range map[testenv.Kind][]string{
		testenv.Postgres: {killed, early, silent},
		testenv.MySQL:    {killed, demoted},
	} {
		n := len(kinds)
		if *full {
			kinds, n = strings.Split(*failoverKinds, ","), *failovers
		}
		t.Run(string(database), func(t *testing.T) {
			t.Parallel()
			runFailovers(t, database, kinds, n)
		})
	}
}

func runFailovers(t *testing.T, database testenv.Kind, kinds []string, n int) {
	start := time.Now()
	c := newCluster(t, database)
	for i := range 3 {
		stop := c.startForwarder(fmt.Sprint("forwarder-", i))
		defer stop() // before the servers stop
	}
	stopWriters := testenv.Background(t, c.writers.run)
	c.addStandby()
	c.awaitResume()
	var longest time.Duration
	for i := range n {
		c.awaitStandby()
		kind := kinds[i%len(kinds)]
		promoted := c.failOver(kind)
		if i < n-1 {
			c.addStandby()
		}
		resume := c.awaitResume().Sub(promoted)
		longest = max(longest, resume)
		t.Logf("failover %d (%s) at %v: resumed in %v", i+1, kind, promoted.Sub(start).Round(time.Second), resume.Round(time.Millisecond))
	}
	stopWriters()

	report := c.settle()
	fmt.Printf("%s, %d failovers in %v, %v, longest resume %v\n",
		t.Name(), n, time.Since(start).Round(time.Second), report, longest.Round(100*time.Millisecond))
	assert.Zero(t, report.Lost, "events that the surviving server holds never arrived")
	assert.Zero(t, report.OutOfOrder, "events overtook earlier ones of their key")
	assert.Positive(t, report.LostCommits, "the standbys missed no commit, so the run shows nothing")
	if *full {
		assert.LessOrEqual(t, longest, resumeLimit, "delivery resumed too late")
	}
}

// cluster is a primary and its standby, with writers, and with forwarders behind an address that moves.
type cluster struct {
	t         *testing.T
	dice      *rand.Rand
	database  testenv.Database
	primary   *testenv.Server
	former    *testenv.Server // the last primary; a demoted one runs until the next failover
	standby   *testenv.Standby
	standbyDB *gorm.DB
	address   *testenv.Proxy
	writers   writers
	publisher recordingPublisher
}

func newCluster(t *testing.T, kind testenv.Kind) *cluster {
	c := &cluster{t: t, dice: rand.New(rand.NewPCG(*seed, 0)), primary: testenv.Private(t, kind)}
	database, _, err := testenv.CreateDatabase(t.Context(), kind, c.primary.URL)
	require.NoError(t, err)
	c.database, c.address = database, testenv.NewProxy(t, database.URL)

	db := c.open(database)
	store, err := gormplugin.Store(db)
	require.NoError(t, err)
	require.NoError(t, store.Migrate(t.Context()))
	require.NoError(t, db.AutoMigrate(&Account{}, &Posting{}))
	require.NoError(t, db.Create(new(make([]Account, postingAccounts))).Error)
	c.writers.term.Store(&term{db: db})

	return c
}

func (c *cluster) open(database testenv.Database) *gorm.DB {
	db := database.Gorm(c.t, gorm.Config{})
	require.NoError(c.t, db.Use(gormplugin.New(gormplugin.Config{})))
	return db
}

// startForwarder runs a forwarder with the default settings, on a GORM pool of its own.
func (c *cluster) startForwarder(name string) (stop func()) {
	store, err := gormplugin.Store(c.open(testenv.Database{Kind: c.database.Kind, URL: c.address.URL}))
	require.NoError(c.t, err)
	logger := testenv.Quiet
	if *forwarderLog {
		logger = slog.New(slog.NewTextHandler(c.t.Output(), nil))
	}
	forwarder, err := watermilladapter.NewForwarder(store, &c.publisher, watermilladapter.Config{
		Relay: outbox.RelayConfig{Name: name, Logger: logger},
	})
	require.NoError(c.t, err)

	ctx, cancel := context.WithCancel(c.t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err := forwarder.Run(ctx) // A stop that meets a silent connection may be unclean.
		assert.Error(c.t, ctx.Err(), "%s ended by itself: %v", name, err)
	}()
	return func() {
		cancel()
		select {
		case <-stopped:
		case <-time.After(testenv.Patience):
			c.t.Errorf("%s does not stop", name)
			c.address.Cut()
			<-stopped
		}
	}
}

func (c *cluster) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.dice.Int64N(int64(most-least)))
}

func (c *cluster) addStandby() {
	c.standby = testenv.NewStandby(c.t, c.primary, c.between(100*time.Millisecond, 300*time.Millisecond))
	c.standbyDB = c.open(c.database.On(c.t, c.standby.Server))
}

// awaitStandby waits until the standby is close behind the primary, and then for a moment at random.
func (c *cluster) awaitStandby() {
	events := func(db *gorm.DB) (n int) {
		require.NoError(c.t, db.Model(&Account{}).Select("SUM(version)").Scan(&n).Error)
		return n
	}
	for range 3 { // A new standby starts seconds behind, and each round narrows the gap.
		want := events(c.writers.term.Load().db)
		testenv.Eventually(c.t, "the standby catches up", func() bool { return events(c.standbyDB) > want })
	}
	time.Sleep(c.between(0, 500*time.Millisecond))
}

// failOver makes the standby the primary, and returns when it became writable.
func (c *cluster) failOver(kind string) (promoted time.Time) {
	if c.former != nil {
		c.former.Stop()
	}
	c.standby.Disconnect()
	switch kind {
	case killed, early:
		c.address.Refuse.Store(true)
		c.address.Reset()
		c.primary.Stop()
	case silent:
		c.address.Silence()
		c.primary.Stop()
	case demoted:
		require.NoError(c.t, c.primary.Demote(c.t.Context()))
	default:
		c.t.Fatalf("-failover-kinds: %q is none of killed, silent, early and demoted", kind)
	}
	if kind == early {
		c.moveAddress()
		time.Sleep(c.between(2*time.Second, 3*time.Second))
	}

	require.NoError(c.t, c.standby.Promote(c.t.Context()))
	promoted = time.Now()
	c.former, c.primary = c.primary, c.standby.Server
	c.writers.term.Store(&term{number: c.writers.term.Load().number + 1, db: c.standbyDB})
	if kind != early {
		time.Sleep(c.between(0, 400*time.Millisecond))
		c.moveAddress()
	}
	return promoted
}

func (c *cluster) moveAddress() {
	c.address.MoveTo(c.t, c.standby.URL)
	c.address.Refuse.Store(false)
}

// awaitResume returns when every account had got an event that was written on the current primary.
// If that does not happen, the test fails, and goes on with new connections so that it can still count losses.
func (c *cluster) awaitResume() time.Time {
	term := c.writers.term.Load().number
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		at, resumed := resumedAt(c.publisher.delivered(), term, postingAccounts)
		if resumed {
			return at
		}
	}
	c.t.Errorf("delivery did not resume within %v of failover %d", testenv.Patience, term)
	c.address.Cut()
	return time.Now()
}

// settle waits until the outbox is empty, and checks the deliveries. The writers must have stopped.
func (c *cluster) settle() failoverReport {
	db := c.writers.term.Load().db
	store, err := gormplugin.Store(db)
	require.NoError(c.t, err)
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(100 * time.Millisecond) {
		status, err := store.Status(c.t.Context())
		require.NoError(c.t, err)
		if display.Backlog(status).N == 0 {
			break
		}
		if time.Now().After(deadline) {
			c.t.Errorf("the outbox does not empty: %v", status.Counts)
			break
		}
	}

	var ledger []Posting
	require.NoError(c.t, db.Find(&ledger).Error)
	return checkSurvivors(ledger, c.writers.commits, c.publisher.delivered())
}
