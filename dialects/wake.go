package dialects

import (
	"cmp"
	"database/sql"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/internal/relay"
)

// wakeUps tells relays of commits: those of this process at once and, where the dialect has hints, those of others.
// Polling finds whatever they miss.
type wakeUps struct {
	process string // tells this one's hints from those of others

	mu        sync.Mutex
	relays    map[*relay.WakeUps]string // with their groups
	senders   map[string]*hintSender    // by group
	listeners map[*sql.DB]*hintListener
}

// Wake tells the forwarders that events were committed, which spares them the wait for their next poll: those in this process
// and, on Postgres, in others. It does not block. The GORM plugin calls it; after [Store.Append], call it once the commit is done.
func (s *Store) Wake() {
	w := &s.wakeUps
	w.mu.Lock()
	defer w.mu.Unlock()
	for wakeUps, group := range w.relays {
		if group == s.group {
			pace.Raise(wakeUps.Committed)
		}
	}
	if s.dialect.Hints != nil && s.db != nil && !s.config.CDC {
		s.requestHintLocked()
	}
}

// Notify implements [relay.Store].
func (s *internals) Notify(wakeUps relay.WakeUps) (stop func()) {
	w := &s.wakeUps
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.relays == nil {
		w.relays = map[*relay.WakeUps]string{}
	}
	w.relays[&wakeUps] = s.group
	stopListening := s.listenLocked()
	return func() {
		w.mu.Lock()
		delete(w.relays, &wakeUps)
		w.mu.Unlock()
		stopListening()
	}
}

// hear takes a hint, which is the name of a process and of a group. One without a text wakes all.
func (w *wakeUps) hear(text string) {
	process, hinted, _ := strings.Cut(text, " ")
	w.mu.Lock()
	defer w.mu.Unlock()
	for wakeUps, group := range w.relays {
		if process != w.process && (group == hinted || text == "") {
			pace.Raise(wakeUps.Hinted)
		}
	}
}

// hintChannel is that of the outbox and all its groups.
func (s *Store) hintChannel() string {
	table := cmp.Or(s.tables.found.Load(), s.tables.configured).Events()
	return fmt.Sprintf("gormbox_%08x", crc32.ChecksumIEEE([]byte(table)))
}
