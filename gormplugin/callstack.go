package gormplugin

import (
	"slices"
	"sync"

	"github.com/gormbox/gormbox/internal/journal"
)

// callStack follows the GORM writes that are running in one transaction. Hooks and associations nest them.
// A write is known by its entities, which are nil for one that cannot have any.
type callStack struct {
	mu        sync.Mutex
	depth     int
	running   []*entitySet
	startedAt uint64 // the journal's clock when the outermost write began
}

// enter begins a write, and returns the journal's clock at the start of the outermost one.
func (s *callStack) enter(entities *entitySet) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.depth == 0 {
		s.startedAt = journal.Now()
	}
	s.depth++
	if entities != nil {
		s.running = append(s.running, entities)
	}
	return s.startedAt
}

// leave ends a write, and reports whether it was the outermost one.
func (s *callStack) leave(entities *entitySet) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.depth--
	s.running = slices.DeleteFunc(s.running, func(other *entitySet) bool { return other == entities })
	return s.depth == 0
}

// around returns the entities of the running writes other than the given one, which may be nil.
func (s *callStack) around(entities *entitySet) (others []*entitySet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.running {
		if other != entities {
			others = append(others, other)
		}
	}
	return others
}
