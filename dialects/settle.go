package dialects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

const (
	// dueSince is when a pending event became due. Its age counts from then.
	dueSince = "CASE WHEN deliver_at > created_at AND deliver_at <= {now} THEN deliver_at ELSE created_at END"
	// ownColumns are an event's own, and copiedColumns those that go with it from table to table.
	ownColumns    = "{groupcolumns}id, aggregate_type, aggregate_id, event_type, topic, content_type, occurred_at, metadata, payload"
	copiedColumns = ownColumns + ", created_at, replayed, key_hash, size, unordered"
	copiedValues  = ownColumns + ", " + dueSince + ", replayed, {hash}, {size}, " + isUnordered

	// Both take the shift of the positions as their first parameter.
	park   = `INSERT INTO {parked} (seq, ` + copiedColumns + `, state, place, attempts, strikes, last_error, due_at) SELECT seq + ?, ` + copiedValues + `, `
	retain = `INSERT INTO {delivered} (seq, processed_at, ` + copiedColumns + `) SELECT seq + ?, {now}, `
)

// change is what a group of outcomes has in common.
type change struct {
	parked  bool
	era     int64
	verdict relay.Verdict
	failure relay.Failure
}

func changeOf(outcome *relay.Outcome) change {
	c := change{parked: outcome.Parked, era: eraOf(outcome.Seq), verdict: outcome.Verdict}
	if outcome.Failure != nil {
		c.failure = *outcome.Failure
	}
	return c
}

func (c change) table() string {
	if c.parked {
		return "{parked}"
	}
	return "{events}"
}

// group is up to a statement's worth of events with one change. Its positions are sorted.
type group struct {
	change
	seqs   sqldialect.Set
	stamps sqldialect.Filter
	ids    sqldialect.IDs
}

// groupsOf returns the groups in the order of their lowest positions.
func (s *internals) groupsOf(outcomes []relay.Outcome) (groups []*group) {
	open := map[change]*group{}
	var g *group
	sorted := make([]*relay.Outcome, len(outcomes))
	for i := range outcomes {
		sorted[i] = &outcomes[i]
	}
	if len(sorted) > s.dialect.MaxSet { // Then each statement keeps to a few pages.
		slices.SortFunc(sorted, func(a, b *relay.Outcome) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	for _, outcome := range sorted {
		c := changeOf(outcome)
		if g == nil || g.change != c {
			g = open[c]
		}
		if g == nil || len(g.seqs) == s.dialect.MaxSet {
			g = &group{change: c}
			if len(open) == 0 || open[c] != nil { // The usual call has one change.
				g.seqs = make(sqldialect.Set, 0, min(len(outcomes), s.dialect.MaxSet))
			}
			open[c], groups = g, append(groups, g)
		}
		g.seqs = append(g.seqs, outcome.Seq)
		if s.dialect.HashesIDs {
			g.stamps = append(g.stamps, outcome.Stamp)
		} else {
			g.ids = append(g.ids, outcome.ID)
		}
	}
	for _, g := range groups {
		slices.Sort(g.seqs)
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.seqs[0], b.seqs[0]) })
	return groups
}

// names returns the values that the stamp macro has for the group's events.
func (g *group) names() any {
	if g.stamps != nil {
		return g.stamps
	}
	return g.ids
}

// Complete implements [relay.Store].
func (s *internals) Complete(ctx context.Context, outcomes []relay.Outcome) error {
	groups := s.groupsOf(outcomes)
	return s.transact(ctx, func(tx session) error { return tx.applyAll(groups, 0) })
}

// Settle implements [relay.Store].
func (s *internals) Settle(ctx context.Context, leases []relay.Lease, outcomes []relay.Outcome) error {
	var parking, others []*group
	for _, g := range s.groupsOf(outcomes) {
		if g.parks() {
			parking = append(parking, g)
		} else {
			others = append(others, g)
		}
	}
	return s.transact(ctx, func(tx session) error {
		if err := tx.advanceLeases(leases); err != nil {
			return err
		}
		// A key's events can be in several groups, and must keep their order: all are shifted alike.
		shift, err := tx.shiftInto(parkedTable, parking...)
		if err != nil {
			return err
		}
		if err := tx.applyAll(parking, shift); err != nil {
			return err
		}
		unblocked, err := tx.keysToPromote(outcomes, shift)
		if err != nil {
			return err
		}
		if err := tx.applyAll(others, 0); err != nil {
			return err
		}
		return tx.promote(unblocked)
	})
}

func (s session) applyAll(groups []*group, parkShift int64) error {
	for _, g := range groups {
		if err := s.apply(g, parkShift); err != nil {
			return err
		}
	}
	return nil
}

// parks reports whether the group's events move to the parked table.
func (g *group) parks() bool {
	return !g.parked && g.verdict != relay.Delete && g.verdict != relay.Retain
}

func (s session) apply(g *group, parkShift int64) (err error) {
	const fromEvents = " FROM {events} e WHERE " + isNamed
	switch g.verdict {
	case relay.Delete:
	case relay.Retain:
		err = s.retain(g)
	case relay.Wait:
		err = s.exec(park+"'waiting', "+behind+", 0, 0, '', NULL"+fromEvents, parkShift, g.seqs, g.names())
	case relay.Postpone:
		err = s.exec(park+"'delayed', "+apart+", 0, 0, '', deliver_at"+fromEvents, parkShift, g.seqs, g.names())
	case relay.Hold, relay.DeadLetter:
		state, place, dueAt := "'dead'", apart, "NULL"
		args := []any{g.failure.Attempts, g.failure.CountedFailures, []byte(g.failure.Error)}
		if g.verdict == relay.Hold {
			state, dueAt, args = "'held'", "{after ?}", append(args, g.failure.RetryIn.Microseconds())
		}
		if g.failure.HoldsKey {
			place = first
		}
		args = append(args, g.seqs, g.names())
		if g.parked {
			return s.exec("{update {parked}} SET created_at = CASE WHEN state = 'delayed' THEN due_at ELSE created_at END, state = "+state+", place = "+place+", attempts = ?, strikes = ?, last_error = {text ?}, due_at = "+dueAt+
				" WHERE state <> 'discarded' AND "+isNamed, args...)
		}
		err = s.exec(park+state+", "+place+", ?, ?, {text ?}, "+dueAt+fromEvents, append([]any{parkShift}, args...)...)
	default:
		return fmt.Errorf("outbox: unknown verdict %d", g.verdict)
	}
	if err != nil {
		return err
	}
	return s.exec("{delete "+g.table()+"} WHERE "+isNamed, g.seqs, g.names())
}

// retain copies events to the history, except for replays, whose originals are there.
func (s session) retain(g *group) error {
	shift, err := s.shiftInto(deliveredTable, g)
	if err != nil {
		return err
	}
	values := copiedValues
	if g.parked {
		values = copiedColumns
	}
	return s.exec(retain+values+" FROM "+g.table()+" e WHERE NOT replayed AND "+isNamed, shift, g.seqs, g.names())
}

// Expire implements [relay.Store].
func (s *internals) Expire(ctx context.Context, retention time.Duration, limit int) (removed int, err error) {
	err = s.transact(ctx, func(tx session) (err error) {
		removed, err = tx.deleteWhere("{delivered}", "processed_at < {after ?} ORDER BY processed_at LIMIT ?", -retention.Microseconds(), limit)
		return err
	})
	return removed, err
}
