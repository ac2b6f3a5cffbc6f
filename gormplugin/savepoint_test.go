package gormplugin

import "testing"

func TestParseSavepoint(t *testing.T) {
	for sql, want := range map[string]struct {
		verb savepointVerb
		name string
	}{
		"SAVEPOINT sp1":                  {setSavepoint, "sp1"},
		"\n savepoint `sp1`;":            {setSavepoint, "sp1"},
		"RELEASE sp1":                    {releaseSavepoint, "sp1"},
		`RELEASE SAVEPOINT "sp1"`:        {releaseSavepoint, "sp1"},
		"ROLLBACK TO sp1":                {rollBackToSavepoint, "sp1"},
		"rollback work to savepoint sp1": {rollBackToSavepoint, "sp1"},
		"ROLLBACK":                       {},
		"SELECT 'SAVEPOINT sp1'":         {},
	} {
		verb, name, ok := parseSavepoint(sql)
		if verb != want.verb || name != want.name || ok != (want.name != "") {
			t.Errorf("%q gives %q, %q, %t", sql, verb, name, ok)
		}
	}
}

func TestSavepointsHideOlderOnesOfTheirName(t *testing.T) {
	var points savepoints
	for i, name := range []string{"a", "b", "A", "c"} {
		points.set(savepoint{name: name, staged: i})
	}
	rollBack := func(name string, wantStaged int, wantKnown bool) {
		t.Helper()
		point, known := points.rollBackTo(name)
		if point.staged != wantStaged || known != wantKnown {
			t.Errorf("a rollback to %s gives %+v, %t", name, point, known)
		}
	}
	rollBack("a", 2, true)
	rollBack("a", 2, true)
	rollBack("c", 0, false)
	points.release("unknown")
	points.release("a")
	if got := points.latest().name; got != "b" {
		t.Errorf("the latest is %q, want b", got)
	}
	rollBack("a", 0, true)
}
