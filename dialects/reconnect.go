package dialects

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"
)

const (
	// answerTimeout is how long an idle connection may take to show that it is alive.
	answerTimeout = 2 * time.Second
	// Idle connections are taken in waves, as others come back meanwhile and lie on top of those that are sought.
	waves, waveGap = 4, 15 * time.Millisecond
)

// Reconnect implements [relay.Store]. After a failover a pool can be full of connections to the old
// server, so it tests all side by side: meeting them one by one would take a timeout for each.
func (s *internals) Reconnect(ctx context.Context) {
	if s.dialect.Embedded || !s.reconnecting.TryLock() {
		return
	}
	defer s.reconnecting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var tests sync.WaitGroup
	gathered := make(chan struct{})
	for range waves {
		for range s.db.Stats().Idle {
			tests.Go(func() { s.testConnection(ctx, gathered) })
		}
		time.Sleep(waveGap)
	}
	close(gathered)
	tests.Wait()
}

// testConnection keeps a good one until all are gathered: the pool would hand it out again.
func (s *internals) testConnection(ctx context.Context, gathered <-chan struct{}) {
	conn, err := s.db.Conn(ctx)
	if err != nil { // The pool has closed the one that failed.
		return
	}
	defer conn.Close()
	var readOnly bool
	if err := (session{s.Store, ctx, conn}).each([]any{&readOnly}, nil, "SELECT {readonly}"); err != nil || readOnly {
		discard(conn)
		return
	}
	<-gathered
}

// discard closes a connection, in place of giving it back to the pool.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
