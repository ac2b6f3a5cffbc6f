//go:build unix

package chaos

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
)

// pastSession outlasts every broker's patience with a silent reader.
const pastSession = 14 * time.Second

// replica is a consumer's process. It suffers one fault at a time.
type replica struct {
	*testenv.Process
	t       *testing.T
	command func() *exec.Cmd
	earlier string // the output of its killed processes
	faults  int
}

func (r *replica) start() {
	r.Process = testenv.Spawn(r.t, r.command())
	go func(p *testenv.Process) { _ = p.Wait() }(r.Process) // Otherwise a crashed process would still take signals.
	r.Await(r.t, "replica: ready")
}

func (r *replica) log() string { return r.earlier + r.Output() }

// signal fails if the process has ended by itself.
func (r *replica) signal(signal syscall.Signal) { require.NoError(r.t, r.Signal(signal)) }

func (r *replica) kill() {
	r.signal(syscall.SIGKILL)
	r.Kill()
	r.earlier = r.log()
	r.start()
}

func (r *replica) freeze(length time.Duration) {
	r.signal(syscall.SIGSTOP)
	time.Sleep(length)
	r.signal(syscall.SIGCONT)
}

func (r *replica) cut(signal syscall.Signal) {
	cuts := func() int { return strings.Count(r.Output(), "replica: cut") }
	before := cuts()
	r.signal(signal)
	testenv.Eventually(r.t, "the replica has a connection to cut", func() bool { return cuts() > before })
}

func (r *replica) freezePastLease()   { r.freeze(2 * lease) }
func (r *replica) freezePastSession() { r.freeze(pastSession) }
func (r *replica) cutDatabase()       { r.cut(syscall.SIGUSR1) }
func (r *replica) cutBroker()         { r.cut(syscall.SIGUSR2) }

// script is the faults that a replica suffers in turn.
type script []func(*replica)

// playRound deals twelve faults. First one replica freezes until it has lost its place at the broker, and the others past
// their leases. Then all are killed and cut off, while they work on what has piled up.
func playRound(dice *rand.Rand, replicas []*replica, frozen int) {
	scripts := make([]script, len(replicas))
	for i := range scripts {
		scripts[i] = script{(*replica).freezePastLease}
	}
	scripts[frozen] = script{(*replica).freezePastSession}
	play(dice, replicas, scripts)

	for i := range scripts {
		s := script{(*replica).kill, (*replica).cutDatabase, (*replica).cutBroker}
		dice.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
		scripts[i] = s
	}
	play(dice, replicas, scripts)
}

// play runs the replicas' scripts side by side, with a pause before each fault.
func play(dice *rand.Rand, replicas []*replica, scripts []script) {
	var playing sync.WaitGroup
	for i, r := range replicas {
		dice := rand.New(rand.NewPCG(dice.Uint64(), 0))
		playing.Go(func() {
			for _, fault := range scripts[i] {
				time.Sleep(time.Duration(300+dice.IntN(1200)) * time.Millisecond)
				fault(r)
				r.faults++
			}
		})
	}
	playing.Wait()
}
