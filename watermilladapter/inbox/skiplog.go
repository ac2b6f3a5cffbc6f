package inbox

import (
	"log/slog"
	"sync"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// maxSkippedTypes bounds those that a skipLog remembers and reports.
const maxSkippedTypes = 1000

// skipLog reports the first event of each type that has no handler, as a renamed event looks just like that.
type skipLog struct {
	mu   sync.Mutex
	seen map[[2]string]bool
}

func (l *skipLog) report(log *slog.Logger, m *outbox.Message) {
	kind := [2]string{m.Topic, textcheck.Fit(m.EventType, longestName)}
	l.mu.Lock()
	isNew := !l.seen[kind] && len(l.seen) < maxSkippedTypes
	if isNew {
		if l.seen == nil {
			l.seen = map[[2]string]bool{}
		}
		l.seen[kind] = true
	}
	l.mu.Unlock()
	if isNew {
		log.Info("inbox: no handler takes this event type, so its events are skipped", "topic", kind[0], "event_type", kind[1])
	}
}
