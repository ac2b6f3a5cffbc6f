package dialects

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormbox/gormbox/internal/sqldialect"
)

const (
	// notInSchema has the characters that a template or a driver would misread.
	notInSchema = "?{}$\x00"
	// lookupInterval paces, and bounds, the lookups that writes make while the tables have not been found.
	lookupInterval = time.Second
)

// tables knows where an outbox is. Without a configured schema, it names the one where the tables
// were first found: an application may switch a connection of the shared pool to another.
type tables struct {
	configured *sqldialect.Renderer
	found      atomic.Pointer[sqldialect.Renderer]
	lastLookup atomic.Int64 // by a write, in Unix nanoseconds
}

func newTables(dialect Dialect, config Config) *tables {
	t := &tables{configured: sqldialect.NewRenderer(dialect, config.Schema, config.Prefix)}
	if config.Schema != "" || dialect.Locate == nil {
		t.found.Store(t.configured)
	}
	return t
}

func (s *Store) renderer() *sqldialect.Renderer {
	renderer := cmp.Or(s.tables.found.Load(), s.tables.configured)
	if s.group != "" {
		return renderer.ForGroup(s.group)
	}
	return renderer
}

// locate looks the tables up, unless they have been found. It needs a connection of the pool.
func (s *Store) locate(ctx context.Context) {
	if s.tables.found.Load() != nil {
		return
	}
	// After an error, the caller's own statement will name the cause.
	schema, err := s.dialect.Locate(ctx, s.db, s.tables.configured.Events())
	if err == nil && !strings.ContainsAny(schema, notInSchema) {
		s.tables.found.CompareAndSwap(nil, sqldialect.NewRenderer(s.dialect, schema, s.config.Prefix))
	}
}

// Locate looks the tables up if the pool has a connection to spare: the caller may hold its last one.
func (s *internals) Locate(ctx context.Context) {
	if s.db == nil || s.tables.found.Load() != nil || time.Since(time.Unix(0, s.tables.lastLookup.Load())) < lookupInterval {
		return
	}
	if pool := s.db.Stats(); pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupInterval)
	defer cancel()
	s.locate(ctx)
	s.tables.lastLookup.Store(time.Now().UnixNano())
}
