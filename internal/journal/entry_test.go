package journal

import "testing"

type fakeTx struct{ callerOwned, abandoned bool }

func (tx *fakeTx) Handle() Handle    { return Handle{} }
func (tx *fakeTx) CallerOwned() bool { return tx.callerOwned }
func (tx *fakeTx) Abandoned() bool   { return tx.abandoned }

// entryIn returns an entry that has reached a state by way of tx and a write of the whole row.
func entryIn(state State, tx Transaction) *Entry[string] {
	e := &Entry[string]{Order: 7, Message: "payload"}
	if state != Recorded {
		e.Stage(tx, Attempt{Write: WholeRow})
	}
	switch state {
	case Committed:
		e.Commit()
	case Undone:
		e.RollBack(tx)
	case Dropped:
		e.Drop()
	}
	return e
}

func TestTransitions(t *testing.T) {
	tx, other := &fakeTx{}, &fakeTx{}
	from := [...]State{Recorded, Staged, Committed, Undone, Dropped}
	for name, test := range map[string]struct {
		apply func(*Entry[string])
		want  [len(from)]State
	}{
		"Stage":              {func(e *Entry[string]) { e.Stage(other, Attempt{}) }, [...]State{Staged, Staged, Committed, Staged, Dropped}},
		"Commit":             {(*Entry[string]).Commit, [...]State{Committed, Committed, Committed, Committed, Committed}},
		"RollBack":           {func(e *Entry[string]) { e.RollBack(tx) }, [...]State{Recorded, Undone, Committed, Undone, Dropped}},
		"RollBack elsewhere": {func(e *Entry[string]) { e.RollBack(other) }, from},
		"Miss":               {func(e *Entry[string]) { e.Miss(Attempt{}) }, [...]State{Undone, Staged, Committed, Undone, Dropped}},
		"Overwrite":          {(*Entry[string]).Overwrite, [...]State{Undone, Undone, Committed, Undone, Dropped}},
		"Drop":               {(*Entry[string]).Drop, [...]State{Dropped, Dropped, Committed, Dropped, Dropped}},
	} {
		for i, state := range from {
			e := entryIn(state, tx)
			test.apply(e)
			if e.State() != test.want[i] {
				t.Errorf("%s from state %d gives %d, want %d", name, state, e.State(), test.want[i])
			}
		}
	}
}

func TestUndoneEntryRemembersItsFirstWrite(t *testing.T) {
	e := entryIn(Undone, &fakeTx{})
	e.Miss(Attempt{Write: Deletion})
	if got := e.Attempt().Write; got != WholeRow {
		t.Errorf("the attempt is %q, want %q", got, WholeRow)
	}
}

func TestFinalStatesFreeThePayload(t *testing.T) {
	for _, state := range []State{Committed, Dropped} {
		e := entryIn(state, &fakeTx{})
		if e.Message != "" || e.tx != nil || e.Order != 7 {
			t.Errorf("state %d leaves %+v", state, e)
		}
	}
}

func TestStagedEntryFollowsItsTransaction(t *testing.T) {
	for tx, want := range map[fakeTx]struct{ open, inDoubt bool }{
		{}:                  {open: true},
		{callerOwned: true}: {inDoubt: true},
		{abandoned: true}:   {},
	} {
		e := entryIn(Staged, &tx)
		if e.InOpenTransaction() != want.open || e.InDoubt() != want.inDoubt {
			t.Errorf("in %+v: open %t, in doubt %t", tx, e.InOpenTransaction(), e.InDoubt())
		}
		e.RollBack(&tx)
		if e.InOpenTransaction() || e.InDoubt() || e.StagedIn(&tx) {
			t.Errorf("%+v holds the entry after its rollback", tx)
		}
	}
}
