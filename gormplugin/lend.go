package gormplugin

import (
	"errors"

	"github.com/gormbox/gormbox/internal/gormpool"
)

var errLent = errors.New("gormbox: a handler must not begin, commit or roll back its transaction; return an error, or use tx.Transaction for a savepoint")

// Lend implements [gormpool.Lendable].
func (t *watchedTx) Lend() { t.state.oversight.lent.Store(true) }

// Reclaim implements [gormpool.Lendable].
func (t *watchedTx) Reclaim() gormpool.Loan {
	t.state.oversight.lent.Store(false)
	result := gormpool.Loan{Followed: !t.state.oversight.lapsed.Load(), Doomed: t.state.ledger.doomedBy()}
	if failure := t.state.oversight.failure.Load(); failure != nil {
		result.Failure = *failure
	}
	return result
}

// refuseWhileLent keeps a handler from ending its transaction, and fails that attempt.
func (t *watchedTx) refuseWhileLent() error {
	if !t.state.oversight.lent.Load() {
		return nil
	}
	t.state.ledger.markDoomed(errLent)
	return errLent
}
