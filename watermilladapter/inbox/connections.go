package inbox

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"sync"
	"weak"
)

// connections keeps the handlers of all consumers on a pool from taking its last connection, which their leases need.
type connections struct {
	taken chan struct{} // nil if the pool has no limit
}

// connectionsByPool maps a weak pointer to each pool to its *connections.
var connectionsByPool sync.Map

func connectionsOf(pool *sql.DB) *connections {
	limit := pool.Stats().MaxOpenConnections
	if limit == 0 {
		return &connections{}
	}
	key := weak.Make(pool)
	shared, found := connectionsByPool.LoadOrStore(key, &connections{make(chan struct{}, max(1, limit-1))})
	if !found {
		runtime.AddCleanup(pool, func(key weak.Pointer[sql.DB]) { connectionsByPool.Delete(key) }, key)
	}
	return shared.(*connections)
}

func (c *connections) take(ctx context.Context) (release func(), _ error) {
	if c.taken == nil {
		return func() {}, nil
	}
	select {
	case c.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, errors.New("other handlers have all the pool's connections; raise SetMaxOpenConns")
	}
	// The end of ctx rolls the transaction back, also if its handler never returns.
	free := func() { <-c.taken }
	stop := context.AfterFunc(ctx, free)
	return func() {
		if stop() {
			free()
		}
	}, nil
}
