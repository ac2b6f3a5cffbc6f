package gormplugin

import (
	"errors"
	"sync/atomic"

	"github.com/gormbox/gormbox/internal/gormpool"
)

var errLent = errors.New("gormbox: a handler must not begin, commit or roll back its transaction; return an error, or use tx.Transaction for a savepoint")

// loan is the state of a transaction that a consumer lends to a handler.
type loan struct {
	active  atomic.Bool
	failure atomic.Pointer[error]
}

// Lend implements [gormpool.Lendable].
func (t *watchedTx) Lend() { t.state.loan.active.Store(true) }

// Reclaim implements [gormpool.Lendable].
func (t *watchedTx) Reclaim() gormpool.Loan {
	t.state.loan.active.Store(false)
	result := gormpool.Loan{Followed: !t.state.batch.off.Load(), Doomed: t.state.ledger.doomedBy()}
	if failure := t.state.loan.failure.Load(); failure != nil {
		result.Failure = *failure
	}
	return result
}

// refuseWhileLent keeps a handler from ending its transaction, and fails that attempt.
func (t *watchedTx) refuseWhileLent() error {
	if !t.state.loan.active.Load() {
		return nil
	}
	t.state.ledger.markDoomed(errLent)
	return errLent
}
