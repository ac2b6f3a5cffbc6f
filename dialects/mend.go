package dialects

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormbox/gormbox/internal/progress"
	"github.com/gormbox/gormbox/outbox"
)

const bulkBatch = 2000

// Retry implements [outbox.Admin].
func (s *Store) Retry(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, "retry", filter, []outbox.State{outbox.Dead, outbox.Held},
		"{update {parked}} SET state = 'held', attempts = 0, strikes = 0, due_at = {now} WHERE state IN ('dead', 'held') AND seq ?")
}

// Discard implements [outbox.Admin]. It only marks the events: were they deleted here,
// an event that the owner has read ahead could overtake those that waited behind them.
func (s *Store) Discard(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, "discard", filter, []outbox.State{outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delayed},
		"{update {parked}} SET state = 'discarded', due_at = CASE WHEN place <> "+behind+" THEN {now} END WHERE seq ?")
}

// Replay implements [outbox.Admin].
func (s *Store) Replay(ctx context.Context, filter outbox.Filter) (int, error) {
	defer s.Wake()
	return s.bulk(ctx, "replay", filter, []outbox.State{outbox.Delivered},
		"INSERT INTO {events} ("+ownColumns+", unordered, replayed) SELECT "+ownColumns+
			", unordered, TRUE FROM {delivered} WHERE seq ? ORDER BY seq")
}

// Purge implements [outbox.Admin].
func (s *Store) Purge(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, "purge", filter, []outbox.State{outbox.Delivered}, "{delete {delivered}} WHERE seq ?")
}

// bulk runs a statement on the events that match now, a batch to a transaction. The first state is the default.
func (s *Store) bulk(ctx context.Context, action string, filter outbox.Filter, states []outbox.State, template string) (done int, err error) {
	if filter.State = cmp.Or(filter.State, states[0]); !slices.Contains(states, filter.State) {
		return 0, fmt.Errorf("%w: cannot %s %s events, only these: %v", outbox.ErrInvalidFilter, action, filter.State, states)
	}
	var sel selection
	err = s.inspect(ctx, filter, exact, func(on session, selected selection) (err error) {
		sel = selected
		sel.upTo, err = on.lastSeq(sel)
		return err
	})
	for err == nil && sel.after < sel.upTo {
		var changed int
		if changed, sel.after, err = s.changeBatch(ctx, sel, template); err == nil {
			done += changed
			progress.Report(ctx, done)
		}
	}
	if err != nil {
		return done, fmt.Errorf("outbox: %s: %w", action, err)
	}
	return done, nil
}

// changeBatch changes the next matches, and returns how far it looked.
func (s *Store) changeBatch(ctx context.Context, sel selection, template string) (changed int, end int64, err error) {
	// A failure before the commit is safe to repeat, and may be a deadlock with a forwarder.
	for attempt, committing := 0, false; attempt < 3 && !committing; attempt++ {
		err = s.transact(ctx, func(tx session) (err error) {
			from, args := sel.between(sel.after, sel.upTo, bulkBatch)
			seqs, err := tx.numbers("SELECT seq"+from+" ORDER BY seq LIMIT ?", args...)
			if end = sel.upTo; len(seqs) == bulkBatch {
				end = seqs[bulkBatch-1]
			}
			if err == nil {
				changed, err = tx.changeEach(seqs, template)
			}
			committing = err == nil
			return err
		})
	}
	return changed, end, err
}
