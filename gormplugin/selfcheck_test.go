package gormplugin

import (
	"errors"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/utils/tests"
)

// A trial that passed without events would say nothing of its guard.
func TestTrialsDependOnTheirGuards(t *testing.T) {
	if err := checkGuards(tests.DummyDialector{}); err != nil {
		t.Fatal(err)
	}
	for _, trial := range guardTrials() {
		run := trial.run
		trial.run = func(db *gorm.DB, owner *trialOwner, child *trialChild) error {
			owner.ClearEvents()
			child.ClearEvents()
			return run(db, owner, child)
		}
		if err := trial.outcome(tests.DummyDialector{}); errors.Is(err, trial.want) && !errors.Is(err, errNoticed) {
			t.Errorf("%s without events: %v", trial.call, err)
		}
	}
}
