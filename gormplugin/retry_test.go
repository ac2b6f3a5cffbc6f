package gormplugin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// hooksSince divides the orders of the application's events from those of the running write's hooks.
	hooksSince = 10

	setPaid   journal.Signature = "status paid"
	setFailed journal.Signature = "status failed"
)

func recorded(name string) *entry {
	return &entry{Order: hooksSince, Message: outbox.Message{ID: "new", EventType: name}}
}

func recordedByHook(name, payload string) *entry {
	event := recorded(name)
	event.Order, event.Message.Payload = hooksSince+1, []byte(payload)
	return event
}

func undone(name string, attempt journal.Attempt) *entry {
	event := recorded(name)
	event.Message.ID = "old"
	event.Miss(attempt)
	return event
}

func stagedIn(l *ledger, name string) *entry {
	event := recorded(name)
	event.Message.ID = "old"
	event.Stage(l, journal.Attempt{Write: setPaid})
	return event
}

func TestRetryCheck(t *testing.T) {
	paid := undone("paid", journal.Attempt{Write: setPaid})
	overwritten := recorded("paid")
	overwritten.Overwrite()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	open, abandoned := &ledger{watched: true, ctx: t.Context()}, &ledger{watched: true, ctx: ended}

	for name, test := range map[string]struct {
		write   journal.Signature
		events  []*entry
		refusal string
	}{
		"a first write":               {setPaid, []*entry{recorded("a"), recorded("b")}, ""},
		"the same write":              {setPaid, []*entry{paid}, ""},
		"a full save":                 {journal.WholeRow, []*entry{paid}, ""},
		"a different write":           {setFailed, []*entry{paid}, "a different write"},
		"a save after a delete":       {journal.WholeRow, []*entry{undone("gone", journal.Attempt{Write: journal.Deletion})}, "a different write"},
		"the command again":           {setPaid, []*entry{paid, recorded("paid")}, `after the write of "paid" was undone`},
		"a hook records in the retry": {setPaid, []*entry{paid, recordedByHook("audit", "")}, ""},
		"a hook's undone event":       {setFailed, []*entry{undone("audit", journal.Attempt{Write: setPaid, ByHook: true})}, ""},
		"a raw reload":                {journal.WholeRow, []*entry{overwritten}, "a raw query"},
		"another open transaction":    {setPaid, []*entry{stagedIn(open, "paid")}, "still open"},
		"an abandoned transaction":    {setPaid, []*entry{stagedIn(abandoned, "paid")}, ""},
		"abandoned, and not repeated": {setFailed, []*entry{stagedIn(abandoned, "paid")}, "a different write"},
		"the caller's transaction":    {setFailed, []*entry{stagedIn(&ledger{}, "paid"), recorded("failed")}, "cannot be seen"},
		"the same, repeated":          {journal.WholeRow, []*entry{stagedIn(&ledger{}, "paid"), recorded("failed")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			rules := retryRules{write: test.write, hooksSince: hooksSince}
			err := rules.check("Order", test.events)
			switch {
			case test.refusal == "" && err != nil:
				t.Errorf("refused: %v", err)
			case test.refusal != "" && (!errors.Is(err, ErrStaleEvents) || !strings.Contains(err.Error(), test.refusal)):
				t.Errorf("got %v, want ErrStaleEvents with %q", err, test.refusal)
			}
		})
	}
}

func TestRetryCheckReportsEncodingErrors(t *testing.T) {
	rules := retryRules{write: setPaid}
	if err := rules.check("Order", []*entry{{Err: outbox.ErrInvalidEvent}}); !errors.Is(err, outbox.ErrInvalidEvent) {
		t.Errorf("got %v", err)
	}
}

func TestDropSuperseded(t *testing.T) {
	ofHook := func() *entry { return undone("a", journal.Attempt{Write: setPaid, ByHook: true}) }
	inDoubt := func() *entry { return stagedIn(&ledger{}, "a") }
	for name, test := range map[string]struct {
		write    journal.Signature
		events   []*entry
		wantIDs  []string
		oldState journal.State // of the first event, afterwards
	}{
		"a hook records the same":         {setPaid, []*entry{ofHook(), recordedByHook("a", "")}, []string{"old"}, journal.Dropped},
		"a hook records another payload":  {setPaid, []*entry{ofHook(), recordedByHook("a", "changed")}, []string{"new"}, journal.Dropped},
		"one successor for each":          {setPaid, []*entry{ofHook(), ofHook(), recordedByHook("a", "")}, []string{"old", "old"}, journal.Dropped},
		"only a hook repeats a hook":      {setPaid, []*entry{ofHook(), recorded("a")}, []string{"old", "new"}, journal.Undone},
		"a hook's event, another write":   {setFailed, []*entry{ofHook()}, nil, journal.Dropped},
		"in doubt, repeated":              {setPaid, []*entry{inDoubt()}, []string{"old"}, journal.Staged},
		"in doubt, recorded again":        {setPaid, []*entry{inDoubt(), recorded("a")}, []string{"new"}, journal.Dropped},
		"in doubt, another write":         {setFailed, []*entry{inDoubt()}, nil, journal.Staged},
		"in doubt, another write's event": {setFailed, []*entry{inDoubt(), recorded("b")}, []string{"new"}, journal.Staged},
	} {
		t.Run(name, func(t *testing.T) {
			rules, old := retryRules{write: test.write, hooksSince: hooksSince}, test.events[0]
			var ids []string
			for _, event := range rules.dropSuperseded(test.events) {
				ids = append(ids, event.Message.ID)
			}
			if !slices.Equal(ids, test.wantIDs) || old.State() != test.oldState {
				t.Errorf("stores %q and leaves state %d, want %q and %d", ids, old.State(), test.wantIDs, test.oldState)
			}
		})
	}
}
