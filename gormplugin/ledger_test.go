package gormplugin

import (
	"errors"
	"slices"
	"testing"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

func stageNew(l *ledger, name string, order uint64) *entry {
	event := &entry{Order: order}
	event.Stage(l, journal.Attempt{Write: journal.WholeRow})
	l.add([]stagedEvent{{entry: event, message: outbox.Message{EventType: name}}})
	return event
}

func wantInsert(t *testing.T, l *ledger, want ...string) {
	t.Helper()
	messages, err := l.takeUninserted(nil)
	var got []string
	for _, message := range messages {
		got = append(got, message.EventType)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("inserts %q, %v; want %q", got, err, want)
	}
}

func wantState(t *testing.T, event *entry, want journal.State) {
	t.Helper()
	if event.State() != want {
		t.Errorf("event %d is in state %d, want %d", event.Order, event.State(), want)
	}
}

func TestLedgerInsertsOnceInTheOrderRecorded(t *testing.T) {
	l := &ledger{}
	stageNew(l, "child", 2)
	parent := stageNew(l, "parent", 1)
	wantInsert(t, l, "parent", "child")
	wantInsert(t, l)
	if !l.committed() {
		t.Error("the commit reports no events")
	}
	l.rolledBack() // As a deferred Rollback does.
	wantState(t, parent, journal.Committed)
}

func TestLedgerInsertsAgainWhatASavepointUndid(t *testing.T) {
	l := &ledger{}
	before := stageNew(l, "before", 1)
	l.executed("SAVEPOINT a")
	after := stageNew(l, "after", 2)
	wantInsert(t, l, "before", "after")
	l.executed("ROLLBACK TO a")
	wantState(t, before, journal.Staged)
	wantState(t, after, journal.Undone)
	wantInsert(t, l, "before")
}

func TestLedgerUndoesAllForAnUnknownSavepoint(t *testing.T) {
	l := &ledger{}
	event := stageNew(l, "a", 1)
	l.executed("ROLLBACK TO unseen")
	wantState(t, event, journal.Undone)
	if l.committed() {
		t.Error("the commit reports events")
	}
}

func TestOnlyAnEarlierSavepointLiftsADoom(t *testing.T) {
	l, cause := &ledger{}, errors.New("first")
	l.executed("SAVEPOINT earlier")
	l.markDoomed(cause)
	l.markDoomed(errors.New("second"))
	l.executed("SAVEPOINT later")
	l.executed("ROLLBACK TO later")
	if _, err := l.takeUninserted(nil); !errors.Is(err, cause) {
		t.Errorf("got %v, want the first cause", err)
	}
	l.executed("ROLLBACK TO earlier")
	wantInsert(t, l)
}
