package chaos

import (
	"fmt"
	"strconv"
	"strings"

	"gorm.io/gorm"
)

// Posted is an event of the consumer's suite. An account's versions count from one.
type Posted struct {
	Account, Version int
	// Poison says how the handler fails, and Failures how often in each process.
	Poison   Poison `json:",omitempty"`
	Failures int    `json:",omitempty"`
}

// EventName implements [outbox.Event].
func (Posted) EventName() string { return "account.posted" }

// Poison is a way for a handler to fail, after it has written.
type Poison string

// The poisons.
const (
	Fails       Poison = "error"
	Panics      Poison = "panic"
	IsPermanent Poison = "permanent"
)

// Tally is what the handlers have committed for an account.
type Tally struct {
	ID, Version, Handled int
	// Misplaced counts the events that did not find the version before their own.
	Misplaced int
	// History lists the versions. The row's lock makes that the order of their commits.
	History string
}

// Book is the handler's statement. It commits a wrong version too, since a retry could hide a refusal.
func Book(tx *gorm.DB, event Posted) error {
	// MySQL assigns from left to right, so the check comes first.
	return tx.Exec(`UPDATE tallies SET misplaced = misplaced + CASE WHEN version = ? THEN 0 ELSE 1 END,
		version = ?, handled = handled + 1, history = CONCAT(history, ' ', CAST(? AS DECIMAL)) WHERE id = ?`,
		event.Version-1, event.Version, event.Version, event.Account).Error
}

// Verdict is the result of a consumer's run. Its duplicates are effects, so all but Events must be zero.
type Verdict struct {
	Report
	Misplaced int
}

// CheckTallies compares the last published version of each account with what the handlers have committed.
func CheckTallies(published []Account, tallies []Tally) (verdict Verdict, _ error) {
	var committed []Changed
	for _, tally := range tallies {
		verdict.Misplaced += tally.Misplaced
		for field := range strings.FieldsSeq(tally.History) {
			version, err := strconv.Atoi(field)
			if err != nil {
				return verdict, fmt.Errorf("the history of account %d: %w", tally.ID, err)
			}
			committed = append(committed, Changed{Account: tally.ID, Version: version})
		}
	}
	verdict.Report = Check(published, committed)
	return verdict, nil
}
