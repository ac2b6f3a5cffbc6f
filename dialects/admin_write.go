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

// action is a bulk action.
type action struct {
	name string
	// states are those that it takes. The first is the default.
	states []outbox.State
	// statements has one for each table. Its last parameter is a set of positions.
	statements map[string]string
	// discards says that forwarders must drop what they have read.
	discards bool
}

// Retry implements [outbox.Admin].
func (s *Store) Retry(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, filter, action{name: "retry", states: outbox.RetryableStates(), statements: map[string]string{
		"{parked}": "{update {parked}} SET state = 'held', attempts = 0, strikes = 0, due_at = {now} WHERE " + inStates(outbox.RetryableStates()) + " AND seq ?",
	}})
}

// Discard implements [outbox.Admin]. It only marks parked events: were they deleted here,
// an event that the owner has read ahead could overtake those that waited behind them.
func (s *Store) Discard(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, filter, action{name: "discard", states: outbox.DiscardableStates(), discards: true, statements: map[string]string{
		"{parked}": "{update {parked}} SET state = 'discarded', attempts = 0, due_at = CASE WHEN place <> " + behind + " THEN {epoch} END WHERE seq ?",
		"{events}": "{delete {events}} WHERE seq ?",
	}})
}

// Replay implements [outbox.Admin].
func (s *Store) Replay(ctx context.Context, filter outbox.Filter) (int, error) {
	defer s.Wake()
	return s.bulk(ctx, filter, action{name: "replay", states: []outbox.State{outbox.Delivered}, statements: map[string]string{
		"{delivered}": "INSERT INTO {events} (" + ownColumns + ", unordered, replayed) SELECT " + ownColumns +
			", unordered, TRUE FROM {delivered} WHERE seq ? ORDER BY seq",
	}})
}

// Purge implements [outbox.Admin].
func (s *Store) Purge(ctx context.Context, filter outbox.Filter) (int, error) {
	return s.bulk(ctx, filter, action{name: "purge", states: []outbox.State{outbox.Delivered}, statements: map[string]string{
		"{delivered}": "{delete {delivered}} WHERE seq ?",
	}})
}

// announceDiscard makes the forwarders read again what they hold. Its locks also keep
// them from moving an event to the parked table until the transaction ends.
func (s session) announceDiscard() error {
	return s.exec("{update {partitions}} SET discards = discards + 1 {where} id >= 0")
}

// bulk applies an action to the events that match now, a batch to a transaction.
func (s *Store) bulk(ctx context.Context, filter outbox.Filter, a action) (done int, err error) {
	filter.State = cmp.Or(filter.State, a.states[0])
	if !slices.Contains(a.states, filter.State) {
		return 0, fmt.Errorf("%w: cannot %s %s events, only these: %v", outbox.ErrInvalidFilter, a.name, filter.State, a.states)
	}
	if filter.Only == nil {
		selected, err := s.Select(ctx, filter, math.MaxInt)
		if err != nil {
			return 0, fmt.Errorf("outbox: %s: %w", a.name, err)
		}
		filter.Only = &selected
	}
	queries, err := s.queriesOf(filter)
	if err != nil {
		return 0, fmt.Errorf("outbox: %s: %w", a.name, err)
	}
	for batch := range slices.Chunk(queries[0].only, bulkBatch) {
		changed, err := s.changeBatch(ctx, queries, batch, a)
		if err != nil {
			return done, fmt.Errorf("outbox: %s: %w", a.name, err)
		}
		done += changed
		progress.Report(ctx, done)
	}
	return done, nil
}

// changeBatch changes the events of a batch that still match. It checks their IDs in the
// transaction that changes them, since each transaction may reach another server.
func (s *Store) changeBatch(ctx context.Context, queries []query, batch outbox.Selection, a action) (changed int, err error) {
	// A failure before the commit is safe to repeat, and may be a deadlock with a forwarder.
	for range bulkAttempts {
		committing := false
		err = s.transact(ctx, func(tx session) error {
			var err error
			changed, err = tx.applyAction(a, queries, batch)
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

func (s session) applyAction(a action, queries []query, batch outbox.Selection) (total int, _ error) {
	if a.discards {
		if err := s.announceDiscard(); err != nil {
			return 0, err
		}
	}
	for _, q := range queries {
		found, err := s.stillMatching(q, batch)
		if err != nil {
			return 0, err
		}
		changed, err := s.changeEach(positionsOf(found), a.statements[q.table])
		if err != nil {
			return 0, err
		}
		total += changed
	}
	return total, nil
}

func inStates(states []outbox.State) string {
	var names []string
	for _, state := range states {
		names = append(names, "'"+string(state)+"'")
	}
	return "state IN (" + strings.Join(names, ", ") + ")"
}
