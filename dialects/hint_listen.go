package dialects

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
)

const (
	// smallestListeningPool is the lowest limit at which a pool can spare a connection.
	smallestListeningPool = 4
	// A listener looks so often whether others wait for its connection, and stays away so long once they do or it has failed.
	poolWatchInterval, listenPause = 100 * time.Millisecond, 3 * time.Second
)

// hintListener holds one connection of a pool, for all the relays on that.
type hintListener struct {
	relays int
	stop   context.CancelFunc
	ended  chan struct{}
}

// listenLocked has the pool's listener run until stop is called, without the lock.
func (s *Store) listenLocked() (stop func()) {
	if s.dialect.Hints == nil {
		return func() {}
	}
	w := &s.wakeUps
	listener := w.listeners[s.db]
	if listener == nil {
		if w.listeners == nil {
			w.listeners = map[*sql.DB]*hintListener{}
		}
		ctx, cancel := context.WithCancel(context.Background())
		listener = &hintListener{stop: cancel, ended: make(chan struct{})}
		w.listeners[s.db] = listener
		go s.keepListening(ctx, listener.ended)
	}
	listener.relays++
	return func() {
		w.mu.Lock()
		listener.relays--
		last := listener.relays == 0
		if last {
			delete(w.listeners, s.db)
		}
		w.mu.Unlock()
		if last {
			listener.stop()
			select {
			case <-listener.ended:
			case <-time.After(poolWatchInterval): // A silent connection must not hold the stop up.
			}
		}
	}
}

func (s *Store) keepListening(ctx context.Context, ended chan<- struct{}) {
	defer close(ended)
	for ctx.Err() == nil && !errors.Is(s.listen(ctx), errors.ErrUnsupported) {
		pace.Sleep(ctx, listenPause)
	}
}

func (s *Store) listen(ctx context.Context) error {
	if limit := s.db.Stats().MaxOpenConnections; limit > 0 && limit < smallestListeningPool {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.cancelWhenPoolRunsDry(ctx, cancel)
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = s.dialect.Hints.Listen(ctx, conn, s.hintChannel(), s.wakeUps.hear)
	if !errors.Is(err, errors.ErrUnsupported) {
		discard(conn)
	}
	return err
}

func (s *Store) cancelWhenPoolRunsDry(ctx context.Context, cancel context.CancelFunc) {
	waits := s.db.Stats().WaitCount
	for ticks := time.Tick(poolWatchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		pool := s.db.Stats()
		if pool.WaitCount > waits && pool.InUse >= pool.MaxOpenConnections {
			cancel()
		}
		waits = pool.WaitCount
	}
}
