package testenv

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Module is the path of this module.
const Module = "github.com/gormbox/gormbox"

// Build compiles a program of this module without cgo, and returns its path.
func Build(tb testing.TB, folder string) string {
	tb.Helper()
	program := filepath.Join(tb.TempDir(), filepath.Base(folder))
	build := exec.CommandContext(tb.Context(), "go", "build", "-o", program, Module+"/"+folder)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(tb, err, "%s", output)
	return program
}

// Tool installs a program that only some tests need, and returns the command that runs it.
func Tool(tb testing.TB, name, program string, args ...string) *exec.Cmd {
	tb.Helper()
	need(tb, StartVariable)
	prefix, err := Install(tb.Context(), name)
	require.NoError(tb, err)
	return (&Server{prefix: prefix, dir: tb.TempDir()}).command(tb.Context(), append([]string{program}, args...))
}

// Process is a program that runs beside a test, and is killed when that ends.
type Process struct {
	*os.Process
	// Wait returns once the program has ended, with an error unless it succeeded.
	Wait func() error

	mu     sync.Mutex
	output bytes.Buffer
}

// Spawn starts a command, and keeps its output.
func Spawn(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{Wait: sync.OnceValue(cmd.Wait)}
	cmd.Stdout, cmd.Stderr = p, p
	isolate(cmd, false)
	require.NoError(tb, cmd.Start())
	p.Process = cmd.Process
	tb.Cleanup(func() {
		p.Kill()
		if tb.Failed() {
			output := p.Output()
			tb.Logf("%s ended with:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-3000):])
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns what the program has written to both its streams.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits for output that matches a pattern, and returns the match.
func (p *Process) Await(tb testing.TB, pattern string) (match string) {
	tb.Helper()
	Eventually(tb, "the program prints "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindString(p.Output())
		return match != ""
	})
	return match
}

// Kill ends the program and its children as kill -9 does.
func (p *Process) Kill() {
	if !errors.Is(p.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		killGroup(p.Process)
	}
	_ = p.Wait() // It reports the kill.
}

// Terminate sends SIGTERM, and waits for the end.
func (p *Process) Terminate() error { return errors.Join(p.Signal(syscall.SIGTERM), p.Wait()) }
