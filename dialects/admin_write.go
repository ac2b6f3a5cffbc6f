package dialects

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/internal/progress"
	"github.com/gormbox/gormbox/outbox"
)

const (
	bulkBatch    = 2000
	bulkAttempts = 3
)

// Retry implements [outbox.Admin].
func (s *Store) Retry(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, "retry", filter, outbox.RetryableStates(),
		"{update {parked}} SET state = 'held', attempts = 0, strikes = 0, due_at = {now} WHERE "+inStates(outbox.RetryableStates())+" AND seq ?")
}

// Discard implements [outbox.Admin]. It only marks the events: were they deleted here,
// an event that the owner has read ahead could overtake those that waited behind them.
func (s *Store) Discard(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, "discard", filter, outbox.DiscardableStates(),
		"{update {parked}} SET state = 'discarded', attempts = 0, due_at = CASE WHEN place <> "+behind+" THEN {epoch} END WHERE seq ?")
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
	filter.State = cmp.Or(filter.State, states[0])
	if !slices.Contains(states, filter.State) {
		return 0, fmt.Errorf("%w: cannot %s %s events, only these: %v", outbox.ErrInvalidFilter, action, filter.State, states)
	}
	if filter.Only == nil {
		selected, err := s.Select(ctx, filter, math.MaxInt)
		if err != nil {
			return 0, fmt.Errorf("outbox: %s: %w", action, err)
		}
		filter.Only = &selected
	}
	q, err := s.queryOf(filter)
	if err != nil {
		return 0, fmt.Errorf("outbox: %s: %w", action, err)
	}
	for batch := range slices.Chunk(q.only, bulkBatch) {
		changed, err := s.changeBatch(ctx, q, batch, template)
		if err != nil {
			return done, fmt.Errorf("outbox: %s: %w", action, err)
		}
		done += changed
		progress.Report(ctx, done)
	}
	return done, nil
}

// changeBatch changes the events of a batch that still match. It checks their IDs in the
// transaction that changes them, since each transaction may reach another server.
func (s *Store) changeBatch(ctx context.Context, q query, batch outbox.Selection, template string) (changed int, err error) {
	// A failure before the commit is safe to repeat, and may be a deadlock with a forwarder.
	for range bulkAttempts {
		committing := false
		err = s.transact(ctx, func(tx session) error {
			found, err := tx.stillMatching(q, batch)
			if err != nil {
				return err
			}
			changed, err = tx.changeEach(positionsOf(found), template)
			committing = err == nil
			return err
		})
		if err == nil {
			return changed, nil
		}
		if committing { // To repeat a replay would append its events twice.
			return 0, fmt.Errorf("the commit of %d more events got no confirmation; look whether they changed before you repeat this: %w", changed, err)
		}
	}
	return 0, err
}

func inStates(states []outbox.State) string {
	var names []string
	for _, state := range states {
		names = append(names, "'"+string(state)+"'")
	}
	return "state IN (" + strings.Join(names, ", ") + ")"
}
