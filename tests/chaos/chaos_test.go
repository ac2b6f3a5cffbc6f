//go:build unix

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var (
	full   = flag.Bool("full", false, "run for long")
	faults = flag.Int("faults", 50, "with -full, the fewest faults in each setting")
	seed   = flag.Uint64("seed", 1, "decides the order and the targets of the faults")
)

const (
	accounts       = 2000
	topic          = "accounts"
	eventsPerFault = 4000
	lease          = 2 * time.Second
)

// system is the servers and processes of one run.
type system struct {
	t                    *testing.T
	dice                 *rand.Rand
	database, broker     *testenv.Server
	toDatabase, toBroker *testenv.Proxy
	forwarders, others   []*role
	log                  string // the file that the consumer writes to
	logRead              int64
	received             []Changed
}

// role is a program that is started again when it is killed.
type role struct {
	*testenv.Process
	command func() *exec.Cmd
}

func (s *system) start(command func() *exec.Cmd) *role {
	return &role{testenv.Spawn(s.t, command()), command}
}

func (s *system) restart(r *role) {
	r.Kill()
	r.Process = testenv.Spawn(s.t, r.command())
}

func pick[T any](s *system, among []T) T { return among[s.dice.IntN(len(among))] }

func (s *system) faults() []func() {
	ctx := s.t.Context()
	faults := []func(){
		func() { s.restart(pick(s, s.forwarders)) },
		func() { s.restart(pick(s, s.forwarders)) },
		func() { s.restart(pick(s, s.others)) },
		s.toDatabase.Cut,
		s.toBroker.Cut,
		func() { s.toBroker.Interrupt(time.Second) },
		func() {
			paused := pick(s, s.forwarders)
			require.NoError(s.t, paused.Signal(syscall.SIGSTOP))
			time.Sleep(2 * lease)
			require.NoError(s.t, paused.Signal(syscall.SIGCONT))
		},
		func() { require.NoError(s.t, s.database.Restart(ctx)) },
		func() { require.NoError(s.t, s.broker.Restart(ctx)) },
		func() {
			s.broker.SetRefusing(s.t, topic, true)
			time.Sleep(time.Second)
			s.broker.SetRefusing(s.t, topic, false)
		},
	}
	s.dice.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func TestChaos(t *testing.T) {
	settings := [][2]testenv.Kind{
		{testenv.MySQL, testenv.RabbitMQ}, {testenv.Postgres, testenv.Kafka}, {testenv.MySQL, testenv.NATS}, {testenv.Postgres, testenv.Redis},
	}
	events, n := 10_000, 10 // Each fault comes once.
	if *full {
		settings, events, n = append(settings, [2]testenv.Kind{testenv.Postgres, testenv.RabbitMQ}), eventsPerFault**faults, *faults
	}
	for _, setting := range settings {
		t.Run(fmt.Sprint(setting[0], " to ", setting[1]), func(t *testing.T) { run(t, setting[0], setting[1], events, n) })
	}
}

func run(t *testing.T, database, broker testenv.Kind, events, faults int) {
	s := &system{
		t: t, dice: rand.New(rand.NewPCG(*seed, 0)), database: testenv.Private(t, database), broker: testenv.Private(t, broker),
		log: filepath.Join(t.TempDir(), "received"),
	}
	d, _, err := testenv.CreateDatabase(t.Context(), database, s.database.URL)
	require.NoError(t, err)
	o, db := d.Outbox(t), d.Gorm(t, gorm.Config{})
	require.NoError(t, db.AutoMigrate(&Account{}, &Total{}))
	require.NoError(t, errors.Join(db.Create(new(make([]Account, accounts))).Error, db.Create(new(make([]Total, accounts))).Error))
	s.launch(d)
	refusing := testenv.RefusingTopic(t, broker, s.broker.URL)
	stopRefusals := testenv.Background(t, every(200*time.Millisecond, func(ctx context.Context) {
		_ = o.Put(ctx, testenv.To(refusing, testenv.Event(testenv.Name("key"), strings.Repeat("x", testenv.RefusedSize)))...) // The database may be away.
	}))
	testenv.Background(t, every(time.Second, func(ctx context.Context) { // The operator sends again what the broker refused for a while.
		_, _ = o.Retry(ctx, outbox.Filter{State: outbox.Dead, Topic: topic})
	}))

	committed := func() (n int) {
		db.Model(&Account{}).Select("SUM(version)").Scan(&n) // It is zero while the database is away.
		return n
	}
	start, done := time.Now(), 0
	for done < faults || committed() < events {
		for _, fault := range s.faults() {
			// Each fault should meet events in flight, so the writers rest until the consumer has nearly caught up.
			require.NoError(t, os.WriteFile(s.log+".hold", nil, 0o644))
			for target := committed() - 5000; len(s.read()) < target; {
				s.awaitMore(1)
			}
			require.NoError(t, os.Remove(s.log+".hold"))
			s.awaitMore(300)
			time.Sleep(time.Duration(s.dice.IntN(800)) * time.Millisecond)
			fault()
			if done++; *full && done%10 == 0 {
				fmt.Printf("%s: %d faults, %d deliveries\n", t.Name(), done, len(s.received))
			}
			if done >= faults && committed() >= events {
				break
			}
		}
	}
	for _, writer := range s.others[1:] {
		writer.Kill()
	}
	stopRefusals()
	refused := discardAll(t, o, refusing)
	report := s.settle(db, o)
	fmt.Printf("%s, %d faults and %d refused events in %v, %v\n", t.Name(), done, refused, time.Since(start).Round(time.Second), report)
	require.Positive(t, refused)
	require.Equal(t, Report{Events: report.Events, Duplicates: report.Duplicates}, report)
	testenv.Eventually(t, "the consumer's totals are the accounts'", func() bool {
		var wrong int64
		return db.Table("accounts JOIN totals USING (id)").Where("accounts.cents <> totals.cents").Count(&wrong).Error == nil && wrong == 0
	})
}

func every(pause time.Duration, work func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		for ; ctx.Err() == nil; pace.Sleep(ctx, pause) {
			work(context.WithoutCancel(ctx))
		}
		return nil
	}
}

// discardAll removes a topic's events from the outbox, and counts them.
func discardAll(t *testing.T, admin outbox.Admin, topic string) (discarded int) {
	testenv.Eventually(t, "the refused events are discarded", func() bool {
		left := false
		for _, state := range outbox.UndeliveredStates() {
			n, err := admin.Discard(t.Context(), outbox.Filter{State: state, Topic: topic})
			discarded, left = discarded+n, left || n > 0 || err != nil
		}
		return !left
	})
	return discarded
}

// launch starts a consumer, two writers and three forwarders. The forwarders' connections can be cut.
func (s *system) launch(d testenv.Database) {
	gormbox, actor := testenv.Build(s.t, "cmd/gormbox"), testenv.Build(s.t, "tests/chaos/actor")
	s.others = append(s.others, s.start(func() *exec.Cmd {
		return exec.Command("sh", "-c", `exec "$@" >>"$0"`, s.log, actor, "consume", d.URL, s.broker.URL)
	}))
	for range 2 {
		s.others = append(s.others, s.start(func() *exec.Cmd { return exec.Command(actor, "write", d.URL, fmt.Sprint(accounts), s.log+".hold") }))
	}
	s.toDatabase, s.toBroker = testenv.NewProxy(s.t, d.URL), testenv.NewProxy(s.t, s.broker.URL)
	for range 3 {
		s.forwarders = append(s.forwarders, s.start(func() *exec.Cmd {
			return exec.Command(gormbox, "forward", "--database", s.toDatabase.URL, "--broker", s.toBroker.URL,
				"--lease", lease.String(), "--metrics-listen", "127.0.0.1:0")
		}))
	}
}

// read returns all that the consumer has received so far.
func (s *system) read() []Changed {
	file, err := os.OpenFile(s.log, os.O_RDONLY|os.O_CREATE, 0o644)
	require.NoError(s.t, err)
	defer file.Close()
	lines, err := io.ReadAll(io.NewSectionReader(file, s.logRead, 1<<40))
	require.NoError(s.t, err)
	for line := range bytes.Lines(lines[:bytes.LastIndexByte(lines, '\n')+1]) {
		var event Changed
		require.NoError(s.t, json.Unmarshal(line, &event))
		s.received, s.logRead = append(s.received, event), s.logRead+int64(len(line))
	}
	return s.received
}

func (s *system) awaitMore(n int) {
	want := len(s.received) + n
	testenv.Eventually(s.t, "the consumer gets more", func() bool { return len(s.read()) >= want })
}

// settle waits until the outbox is empty and all has arrived, or until nothing more does.
func (s *system) settle(db *gorm.DB, admin outbox.Admin) (report Report) {
	for moved, left := time.Now(), int64(-1); time.Since(moved) < testenv.Patience; time.Sleep(time.Second) {
		if before := len(s.received); len(s.read()) > before {
			moved = time.Now()
		}
		var rows []Account
		status, err := admin.Status(s.t.Context())
		if errors.Join(err, db.Find(&rows).Error) != nil {
			continue
		}
		if backlog := display.Backlog(status).N + status.Counts[outbox.Dead].N; backlog != left {
			left, moved = backlog, time.Now()
		}
		if report = Check(rows, s.received); left == 0 && report.Lost == 0 {
			return report
		}
	}
	s.t.Errorf("nothing moves any more")
	return report
}
