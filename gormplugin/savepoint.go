package gormplugin

import (
	"regexp"
	"strings"
)

// savepointVerb is the first word of a statement about a savepoint.
type savepointVerb string

const (
	setSavepoint        savepointVerb = "SAVEPOINT"
	releaseSavepoint    savepointVerb = "RELEASE"
	rollBackToSavepoint savepointVerb = "ROLLBACK"
)

var savepointStatement = regexp.MustCompile(
	`(?is)^(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*` + // leading comments
		"(SAVEPOINT|RELEASE|ROLLBACK)\\s+(?:(?:WORK|TRANSACTION)\\s+)?(?:TO\\s+)?(?:SAVEPOINT\\s+)?[\"`']?([^\\s\"`';]+)")

// parseSavepoint reports whether sql is about a savepoint, and what it does to which.
func parseSavepoint(sql string) (verb savepointVerb, name string, ok bool) {
	match := savepointStatement.FindStringSubmatch(sql)
	if match == nil {
		return "", "", false
	}
	return savepointVerb(strings.ToUpper(match[1])), match[2], true
}

// savepoint is the state of a ledger that a rollback to it restores.
type savepoint struct {
	name     string
	staged   int
	inserted int
	inserts  int
	doomed   error
}

// savepoints mirrors the database's stack of savepoints, oldest first.
type savepoints []savepoint

func (s *savepoints) set(point savepoint) { *s = append(*s, point) }

// release forgets a savepoint and all later ones.
func (s *savepoints) release(name string) {
	if i := s.index(name); i >= 0 {
		*s = (*s)[:i]
	}
}

// rollBackTo returns a savepoint, which stays set, and forgets all later ones.
func (s *savepoints) rollBackTo(name string) (point savepoint, known bool) {
	i := s.index(name)
	if i < 0 {
		return savepoint{}, false
	}
	*s = (*s)[:i+1]
	return (*s)[i], true
}

// latest returns the newest savepoint, or the zero value.
func (s *savepoints) latest() savepoint {
	if len(*s) == 0 {
		return savepoint{}
	}
	return (*s)[len(*s)-1]
}

// index finds the newest savepoint of that name, which hides older ones, or returns -1.
func (s *savepoints) index(name string) int {
	i := len(*s) - 1
	for i >= 0 && !strings.EqualFold((*s)[i].name, name) {
		i--
	}
	return i
}
