package testenv

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// replication is how one kind of database keeps a standby.
type replication interface {
	// follow fills the standby's empty folder from the primary, and starts it read-only, replicating through link.
	follow(ctx context.Context, standby, primary *Server, link *url.URL) error
	promote(ctx context.Context, standby *Server) error
	demote(ctx context.Context, primary *Server) error
}

var replications = map[Kind]replication{Postgres: postgresReplication{}, MySQL: mysqlReplication{}}

// Standby is a read-only copy of a Postgres or MySQL server that follows it asynchronously.
type Standby struct {
	*Server
	link *Proxy
}

// NewStandby copies a private server while it runs. The copy receives each later commit after lag.
func NewStandby(tb testing.TB, primary *Server, lag time.Duration) *Standby {
	tb.Helper()
	require.Contains(tb, replications, primary.kind, "only Postgres and MySQL have standbys")
	link := NewDelayingProxy(tb, primary.URL, lag)
	linkURL, err := url.Parse(link.URL)
	require.NoError(tb, err)

	server, err := newServer(primary.kind, primary.prefix)
	require.NoError(tb, err)
	tb.Cleanup(server.Stop)
	require.NoError(tb, server.prepare(""))
	require.NoError(tb, replications[primary.kind].follow(tb.Context(), server, primary, linkURL))
	return &Standby{server, link}
}

// Disconnect ends replication for good. The commits that are in transit never arrive.
func (s *Standby) Disconnect() {
	s.link.Silence()
	s.link.Refuse.Store(true)
	s.link.Cut()
}

// Promote disconnects the standby, and returns once it takes writes.
func (s *Standby) Promote(ctx context.Context) error {
	s.Disconnect()
	return replications[s.kind].promote(ctx, s.Server)
}

// Demote makes a Postgres or MySQL server refuse writes, on its open connections too, and leaves them open.
func (s *Server) Demote(ctx context.Context) error { return replications[s.kind].demote(ctx, s) }

// exec runs statements on a database server, one after the other.
func (s *Server) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := (Database{s.kind, s.URL}).exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// On returns the same database on a copy of its server.
func (d Database) On(tb testing.TB, server *Server) Database {
	tb.Helper()
	address, err := url.Parse(d.URL)
	require.NoError(tb, err)
	other, err := url.Parse(server.URL)
	require.NoError(tb, err)
	address.Host = other.Host
	return Database{d.Kind, address.String()}
}
