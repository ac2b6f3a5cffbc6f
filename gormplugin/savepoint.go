package gormplugin

import (
	"regexp"
	"strings"

	"github.com/gormbox/gormbox/internal/journal"
)

type savepoint struct {
	progress
	name   string
	staged int
}

func (l *ledger) lastSavepoint() savepoint {
	if len(l.savepoints) == 0 {
		return savepoint{}
	}
	return l.savepoints[len(l.savepoints)-1]
}

func (l *ledger) rollBackTo(point savepoint) {
	for _, event := range l.staged[point.staged:] {
		if a := attemptOf(event.entry); a.ledger == l {
			a.ledger = nil
			event.entry.State, event.entry.Attempt = journal.Pending, a
		}
	}
	l.staged, l.progress = l.staged[:point.staged], point.progress
}

var savepointStatement = regexp.MustCompile(
	"(?i)^\\s*(SAVEPOINT|RELEASE|ROLLBACK)\\s+(?:(?:WORK|TRANSACTION)\\s+)?(?:TO\\s+)?(?:SAVEPOINT\\s+)?[\"`']?([^\\s\"`';]+)")

// observe follows the savepoints among the statements that succeeded.
func (l *ledger) observe(statement string) {
	match := savepointStatement.FindStringSubmatch(statement)
	if match == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	verb, name := strings.ToUpper(match[1]), match[2]
	if verb == "SAVEPOINT" {
		l.savepoints = append(l.savepoints, savepoint{l.progress, name, len(l.staged)})
		return
	}
	at := len(l.savepoints) - 1
	for at >= 0 && !strings.EqualFold(l.savepoints[at].name, name) {
		at--
	}
	switch {
	case verb == "ROLLBACK" && at >= 0:
		l.rollBackTo(l.savepoints[at])
		l.savepoints = l.savepoints[:at+1]
	case verb == "ROLLBACK":
		// The savepoint was set past GORM. If these events stand after all, the worst is a duplicate.
		l.rollBackTo(savepoint{progress: progress{doomed: l.doomed}})
		l.savepoints = nil
	case at >= 0:
		l.savepoints = l.savepoints[:at]
	}
}
