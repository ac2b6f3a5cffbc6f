package journal

import (
	"slices"
	"testing"
)

func record(log *Log[string], message string) *Entry[string] {
	e := &Entry[string]{Message: message}
	Append(log, e)
	return e
}

func wantUnstored(t *testing.T, log *Log[string], tx Transaction, want ...string) {
	t.Helper()
	var got []string
	for _, e := range Unstored(log, tx) {
		got = append(got, e.Message)
	}
	if !slices.Equal(got, want) {
		t.Errorf("unstored: %q, want %q", got, want)
	}
}

func TestUnstored(t *testing.T) {
	log, tx := &Log[string]{}, &fakeTx{}
	staged, dropped := record(log, "staged"), record(log, "dropped")
	record(log, "new")
	staged.Stage(tx, Attempt{})
	dropped.Drop()
	wantUnstored(t, log, nil, "staged", "new")
	wantUnstored(t, log, tx, "new")
	staged.Commit()
	wantUnstored(t, log, nil, "new")
}

func TestCopiesShareOnlyEarlierEntries(t *testing.T) {
	var original Log[string]
	shared := record(&original, "shared")
	duplicate := original
	record(&original, "original")
	record(&duplicate, "duplicate")
	wantUnstored(t, &duplicate, nil, "shared", "duplicate")
	shared.Commit()
	wantUnstored(t, &original, nil, "original")
	wantUnstored(t, &duplicate, nil, "duplicate")
}

func TestAppendUnlinksFinishedEntries(t *testing.T) {
	log := &Log[string]{}
	record(log, "a").Commit()
	record(log, "b").Drop()
	if previous := record(log, "c").previous; previous != nil {
		t.Errorf("the new entry keeps %+v alive", previous)
	}
}

func TestClearLeavesStagedEntriesToTheirTransaction(t *testing.T) {
	log := &Log[string]{}
	staged, undone, recorded := record(log, "a"), record(log, "b"), record(log, "c")
	staged.Stage(&fakeTx{}, Attempt{})
	undone.Miss(Attempt{Write: WholeRow})
	Clear(log)
	wantUnstored(t, log, nil)
	got := []State{staged.State(), undone.State(), recorded.State()}
	if want := []State{Staged, Dropped, Dropped}; !slices.Equal(got, want) {
		t.Errorf("states %v, want %v", got, want)
	}
}
