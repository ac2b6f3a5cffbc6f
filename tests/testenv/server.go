// Package testenv gets, starts and hands out the real servers that tests and benchmarks run against.
// Every server listens on loopback and keeps its data in a throw-away folder.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// Kind names a database or a broker.
type Kind string

// The kinds. SQLite needs no server.
const (
	Postgres  Kind = "postgres"
	MySQL     Kind = "mysql"
	MariaDB   Kind = "mariadb"
	SQLite    Kind = "sqlite"
	PgBouncer Kind = "pgbouncer"
	RabbitMQ  Kind = "rabbitmq"
	Kafka     Kind = "kafka"
	NATS      Kind = "nats"
	Redis     Kind = "redis"
	// RedisClusterNode is a Redis in cluster mode that has met no other yet.
	RedisClusterNode Kind = "redis-cluster-node"
)

// StartVariable is the environment variable that lets tests install and start servers of their own.
const StartVariable = "GORMBOX_TEST_START"

// startTimeout is long, as a broker starts slowly beside other tests.
const startTimeout = 5 * time.Minute

// Variable is the environment variable that holds the URL of the kind's shared server.
func (k Kind) Variable() string { return "GORMBOX_TEST_" + strings.ToUpper(string(k)) }

// SecureVariable holds the [Server.SecureURL] of the shared server.
func (k Kind) SecureVariable() string { return k.Variable() + "_SECURE" }

// Server is a running server.
type Server struct {
	// URL reaches the server with full rights.
	URL string
	// SecureURL reaches a broker over TLS, with a password.
	SecureURL string

	kind   Kind
	prefix string // where the programs are
	dir    string // where the data is
	recipe recipe
	cmd    *exec.Cmd
	exited chan struct{}
}

// Install unpacks a server or a tool, unless that is done already, and returns its folder.
func Install(ctx context.Context, name string) (string, error) {
	tools := cmp.Or(os.Getenv("GORMBOX_TOOLS"), "/var/tmp/gormbox-tools-"+strconv.Itoa(os.Getuid()))
	_, source, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(source), "install.sh")
	if output, err := exec.CommandContext(ctx, "bash", script, tools, name).CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, output)
	}
	return filepath.Join(tools, name), nil
}

// Start installs and starts a server, and waits until it answers. PgBouncer takes the URL of its Postgres.
func Start(ctx context.Context, kind Kind, upstream string) (*Server, error) {
	prefix, err := Install(ctx, strings.TrimSuffix(string(kind), "-cluster-node"))
	if err != nil {
		return nil, err
	}
	s, err := newServer(kind, prefix)
	if err != nil {
		return nil, err
	}
	if err := s.setUp(ctx, upstream); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start %s: %w", kind, err)
	}
	return s, nil
}

func newServer(kind Kind, prefix string) (*Server, error) {
	dir, err := os.MkdirTemp("", "gormbox-"+string(kind)+"-")
	if err != nil {
		return nil, err
	}
	return &Server{kind: kind, prefix: prefix, dir: dir}, nil
}

// prepare chooses the recipe, and makes the folder ready for its programs.
func (s *Server) prepare(upstream string) (err error) {
	s.recipe, err = s.plan(upstream)
	if err != nil {
		return err
	}
	s.URL, s.SecureURL = s.recipe.url, s.recipe.secureURL
	for name, content := range s.recipe.files {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	if s.recipe.unprivileged {
		return handOver(s.dir)
	}
	return nil
}

func (s *Server) setUp(ctx context.Context, upstream string) error {
	if err := s.prepare(upstream); err != nil {
		return err
	}
	if s.recipe.init != nil {
		if err := s.run(ctx, s.recipe.init); err != nil {
			return err
		}
	}
	return s.Restart(ctx)
}

func (s *Server) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.prefix, args[0]), args[1:]...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "HOME="+s.dir, "LC_ALL=C.UTF-8",
		"PATH="+filepath.Join(s.prefix, "bin")+":"+filepath.Join(s.prefix, "usr/bin")+":"+os.Getenv("PATH"),
		"LD_LIBRARY_PATH="+strings.Join(s.libraries(), ":"))
	cmd.Env = append(cmd.Env, s.recipe.env...)
	isolate(cmd, s.recipe.unprivileged)
	return cmd
}

// libraries lists the folders of the shared libraries that came with Debian packages.
func (s *Server) libraries() (folders []string) {
	for _, pattern := range []string{"usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio"} {
		found, _ := filepath.Glob(filepath.Join(s.prefix, pattern)) // The patterns are well formed.
		folders = append(folders, found...)
	}
	return folders
}

func (s *Server) run(ctx context.Context, args []string) error {
	if output, err := s.command(ctx, args).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args[0], err, output)
	}
	return nil
}

// Control runs the server's administration command, such as rabbitmqctl.
func (s *Server) Control(ctx context.Context, args ...string) error {
	return s.run(ctx, append([]string{s.recipe.control}, args...))
}

// Restart kills the server if it runs, starts it on the same data and port, and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	logPath := filepath.Join(s.dir, "server.log")
	for launches := 0; ; {
		if s.cmd == nil {
			// A launch fails while the children of a killed server are still exiting.
			launches++
			if launches > 20 {
				cancel()
			} else if err := s.launch(logPath); err != nil {
				return err
			}
		}
		err := s.recipe.ping(ctx, s.URL)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			log, _ := os.ReadFile(logPath)
			return fmt.Errorf("%s does not answer: %w\n%s", s.kind, err, log[max(0, len(log)-4000):])
		case <-s.exited:
			s.cmd = nil
		default:
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *Server) launch(logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	cmd, exited := s.command(context.Background(), s.recipe.serve), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // A server ends by being killed.
		close(exited)
	}()
	return nil
}

// Kill ends the server as kill -9 does, and keeps its data.
func (s *Server) Kill() {
	if s.cmd != nil {
		killGroup(s.cmd.Process)
		<-s.exited
		s.cmd = nil
	}
}

// Stop ends the server and removes its data.
func (s *Server) Stop() {
	if s.cmd != nil && s.recipe.quit != nil && s.cmd.Process.Signal(s.recipe.quit) == nil {
		<-s.exited
	}
	s.Kill()
	if s.recipe.cleanUp != nil {
		_ = s.run(context.Background(), s.recipe.cleanUp) // It fails when there is nothing to clean up.
	}
	_ = os.RemoveAll(s.dir)
}
