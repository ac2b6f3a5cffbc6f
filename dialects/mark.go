package dialects

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/storeaccess"
)

const (
	isReceived = " {where} message_id = ? AND topic = ?"
	// A frozen replica keeps the locks of its marks, and a handler that waits for one keeps a connection. So a mark waits
	// for markPatience at most. For probePeriod after that, each first looks whether it is locked, which costs a round trip.
	markPatience, probePeriod = time.Second, time.Minute
)

var errMarkLocked = errors.New("an earlier attempt has not ended; its replica may be frozen")

// MarkHandled implements [storeaccess.Group].
func (g consumerGroup) MarkHandled(ctx context.Context, tx Executor, mark storeaccess.HandledMark) (first bool, err error) {
	on := g.sessionOn(ctx, tx)
	switch {
	case g.dialect.Embedded:
		return on.mark(mark)
	case time.Now().UnixNano() < g.probeUntil.Load():
		first, err = on.markUnlessLocked(mark)
	default:
		first, err = on.markPromptly(mark)
	}
	if errors.Is(err, errMarkLocked) {
		g.probeUntil.Store(time.Now().Add(probePeriod).UnixNano())
	}
	return first, err
}

// IsHandled implements [storeaccess.Group].
func (g consumerGroup) IsHandled(ctx context.Context, tx Executor, mark storeaccess.HandledMark) (bool, error) {
	return g.sessionOn(ctx, tx).isMarked(mark)
}

func (g consumerGroup) sessionOn(ctx context.Context, tx Executor) session {
	if tx == nil {
		return g.pool(ctx)
	}
	return session{g.Store, ctx, tx}
}

func (s session) isMarked(mark storeaccess.HandledMark) (bool, error) {
	found, err := s.numbers("SELECT 1 FROM {group_received}"+isReceived+" AND handled", mark.ID, mark.Topic)
	return len(found) > 0, err
}

func (s session) markPromptly(mark storeaccess.HandledMark) (first bool, err error) {
	ctx, cancel := context.WithTimeoutCause(s.ctx, markPatience, errMarkLocked)
	defer cancel()
	s.ctx = ctx
	first, err = s.mark(mark)
	if err != nil {
		return false, cmp.Or(context.Cause(ctx), err)
	}
	return first, nil
}

func (s session) markUnlessLocked(mark storeaccess.HandledMark) (first bool, _ error) {
	const find = "SELECT 1 FROM {group_received}" + isReceived
	free, err := s.numbers(find+" {claim}", mark.ID, mark.Topic)
	if err != nil {
		return false, err
	}
	if len(free) == 0 {
		locked, err := s.numbers(find, mark.ID, mark.Topic)
		if err != nil || len(locked) > 0 {
			return false, cmp.Or(err, errMarkLocked)
		}
	}
	return s.mark(mark)
}

func (s session) mark(mark storeaccess.HandledMark) (first bool, _ error) {
	remember := mark.Remember.Microseconds()
	assignments, args := "handled = TRUE", []any{mark.ID, mark.Topic, mark.IdleLimit.Milliseconds()}
	// The row is younger than its event. Its time stays as it is unless that is old, which spares an index.
	if time.Since(mark.OccurredAt).Abs() > mark.Remember/2 {
		assignments, args = assignments+", expires_at = {after ?}", slices.Insert(args, 0, any(remember))
	}
	changed, err := s.change("{update {group_received}} SET "+assignments+isReceived+" AND NOT handled AND {idlelimit ?}", args...)
	if err != nil || changed > 0 {
		return err == nil, err
	}
	if marked, err := s.isMarked(mark); err != nil || marked {
		return false, err
	}
	// It is a replay, or has waited for longer than it was remembered.
	err = s.exec(insertReceived+receivedValues, mark.ID, mark.Topic, true, remember)
	return err == nil, err
}
