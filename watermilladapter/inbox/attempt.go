package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/gormpool"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// These make dead letters: a retry could repeat what has committed.
var (
	errRolledBackEarly = errors.New("the transaction was rolled back while the handler ran, by a ROLLBACK or a deadlock that it ignored, " +
		"and its later writes have committed alone; undo those, and then retry the event")
	errCommittedEarly = errors.New("the handler failed after its transaction had been committed, by a COMMIT or a statement that implies one; " +
		"finish its work by hand, and then discard the event")
)

// attempt is one transaction of a handler.
type attempt struct {
	*runner
	*handling
	ctx  context.Context
	mark storeaccess.HandledMark
	pool gorm.ConnPool // the transaction, without GORM's wrappers
}

// run returns nil once the message is handled, and otherwise an error that says whose fault that is.
func (a *attempt) run(handle call) error {
	a.tx = a.db.Session(&gorm.Session{NewDB: true, Context: a.ctx}).Begin()
	if a.tx.Error != nil {
		return outbox.Unavailable(fmt.Errorf("cannot begin a transaction: %w", a.tx.Error))
	}
	a.pool = gormpool.Unprepared(a.tx.Statement.ConnPool)
	end := a.pool.(gorm.TxCommitter)
	first, err := a.store.MarkHandled(a.ctx, a.pool, a.mark)
	if err != nil || !first {
		_ = end.Rollback() // It has written nothing.
		return outbox.Unavailable(err)
	}
	loan, err := a.lend(handle)
	if err == nil && !loan.Followed {
		err = a.checkStillOpen(loan)
	}
	if err == nil {
		err = end.Commit()
		return a.blame(err, err != nil && isConnectionError(err))
	}
	rollback := end.Rollback()
	if !loan.Followed {
		if committed, _ := a.store.IsHandled(a.ctx, nil, a.mark); committed { // If that cannot be told, the handler's error stands.
			return outbox.Permanent(fmt.Errorf("%w: %w", errCommittedEarly, err))
		}
	}
	// A driver also closes its connection when a context of the handler's own ends.
	ownTimeout := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return a.blame(err, rollback != nil && !errors.Is(rollback, sql.ErrTxDone) && !ownTimeout)
}

// lend calls the handler.
func (a *attempt) lend(handle call) (loan gormpool.Loan, err error) {
	lendable, watched := a.pool.(gormpool.Lendable)
	if watched {
		lendable.Lend()
	}
	err = recovering(func() error { return handle(a.ctx, a.tx) })
	if watched {
		loan = lendable.Reclaim()
	}
	return loan, cmp.Or(err, loan.Doomed, a.tx.Error)
}

// checkStillOpen looks for the mark, which a rollback would have taken along.
func (a *attempt) checkStillOpen(loan gormpool.Loan) error {
	marked, err := a.store.IsHandled(a.ctx, a.pool, a.mark)
	switch {
	case err != nil && loan.Failure != nil:
		return fmt.Errorf("the handler has ignored an error that ended its transaction: %w", loan.Failure)
	case err == nil && !marked:
		return outbox.Permanent(errRolledBackEarly)
	}
	return err
}

// blame marks an error as the event's own, or not. For one that is not, it drops any mark that the handler gave it.
func (a *attempt) blame(err error, connectionLost bool) error {
	switch {
	case err == nil, errors.Is(err, errRolledBackEarly):
		return err
	case errors.Is(a.ctx.Err(), context.DeadlineExceeded):
		return relay.Refusal(fmt.Errorf("the handler took over %v: %s", a.config.Timeout, err.Error()))
	case a.ctx.Err() != nil, connectionLost, isConflict(a.db.Name(), err):
		return outbox.Unavailable(errors.New(err.Error()))
	}
	return relay.Refusal(err)
}
