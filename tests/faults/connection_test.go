package faults

import (
	"bytes"
	"context"
	"database/sql"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// manyIdle is so many connections that meeting them one at a time would outlast the test's patience.
const manyIdle = 60

// fillPool opens connections, prepares each, and leaves them idle.
func fillPool(t *testing.T, db *sql.DB, statement string) {
	db.SetMaxIdleConns(manyIdle)
	var conns []*sql.Conn
	for range manyIdle {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		_, err = conn.ExecContext(t.Context(), statement)
		require.NoError(t, err)
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		require.NoError(t, conn.Close())
	}
}

func TestReadOnlyConnectionsAreDropped(t *testing.T) {
	on(t, servers, func(t *testing.T, d testenv.Database) {
		o, pool, sink := d.Outbox(t), d.Open(t), &testenv.Sink{}
		readOnly := "SET SESSION TRANSACTION READ ONLY"
		if d.Kind == testenv.Postgres {
			readOnly = "SET default_transaction_read_only = on"
		}
		fillPool(t, pool, readOnly)
		put(t, o, event("1", "x"))
		testenv.Relay(t, o.WithPool(pool), sink, outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		require.Len(t, sink.Messages(), 1)
	})
}

// silencer is a proxy whose connections fall silent and stay open: those that exist, or the next that commits a delete.
type silencer struct {
	database   testenv.Database
	generation atomic.Int32
	atCommit   atomic.Bool
}

func newSilencer(t *testing.T, d testenv.Database) *silencer {
	address, err := url.Parse(d.URL)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	target, s := address.Host, &silencer{database: d}
	address.Host = listener.Addr().String()
	s.database.URL = address.String()
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		served.Wait()
	})
	served.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			served.Go(func() { s.serve(ctx, client, target) })
		}
	})
	return s
}

func (s *silencer) serve(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	go func() { _, _ = io.Copy(client, server) }()
	born, deleted, silent := s.generation.Load(), false, false
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		request := bytes.ToUpper(buffer[:n])
		deleted = deleted || bytes.Contains(request, []byte("DELETE")) && bytes.Contains(request, []byte("OUTBOX_EVENTS"))
		silent = silent || born != s.generation.Load() || deleted && bytes.Contains(request, []byte("COMMIT")) && s.atCommit.Swap(false)
		if !silent {
			_, _ = server.Write(buffer[:n])
		}
	}
}

func TestSilentConnectionsAreDropped(t *testing.T) {
	on(t, servers[:2], func(t *testing.T, d testenv.Database) {
		o, s, sink := d.Outbox(t), newSilencer(t, d), &testenv.Sink{}
		pool := s.database.Open(t)
		fillPool(t, pool, "SELECT 1")
		forwarder := testenv.NewRelay(t, o.WithPool(pool), sink, outbox.RelayConfig{Logger: testenv.Quiet, Lease: 2 * time.Second})
		require.ErrorContains(t, forwarder.Ready(), "not running")
		testenv.Background(t, forwarder.Run)
		testenv.Eventually(t, "it is ready", func() bool { return forwarder.Ready() == nil })

		s.generation.Add(1)
		put(t, o, event("1", "x"))
		testenv.Eventually(t, "it says what is wrong", func() bool { return forwarder.Ready() != nil })
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		testenv.Eventually(t, "it is ready again", func() bool { return forwarder.Ready() == nil })
	})
}

func TestCommitWithoutAnAnswer(t *testing.T) {
	on(t, servers[:2], func(t *testing.T, d testenv.Database) {
		o, s, sink := d.Outbox(t), newSilencer(t, d), &testenv.Sink{}
		s.atCommit.Store(true)
		messages, want := testenv.Grid(50, 20)
		put(t, o, messages...)
		testenv.Relay(t, o.WithPool(s.database.Open(t)), sink, outbox.RelayConfig{BatchSize: 20})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		require.False(t, s.atCommit.Load())
		require.Equal(t, want, sink.Firsts())
	})
}
