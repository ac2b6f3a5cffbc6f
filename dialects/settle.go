package dialects

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// ownColumns are an event's own, and copiedColumns those that go with it from table to table.
	ownColumns    = "id, aggregate_type, aggregate_id, event_type, topic, content_type, occurred_at, metadata, payload"
	copiedColumns = ownColumns + ", seq, created_at, replayed, key_hash, size, unordered"
	copiedValues  = ownColumns + ", seq, created_at, replayed, {hash}, {size}, " + isUnordered

	park   = `INSERT INTO {parked} (` + copiedColumns + `, state, place, attempts, strikes, last_error, due_at) SELECT ` + copiedValues + `, `
	retain = `INSERT INTO {delivered} (processed_at, ` + copiedColumns + `) SELECT {now}, `

	keysPerQuery = 100
)

// change is what a group of outcomes has in common.
type change struct {
	parked  bool
	verdict outbox.Verdict
	failure outbox.Failure
}

// Settle implements [outbox.Store].
func (s *Store) Settle(ctx context.Context, leases []outbox.Lease, outcomes []outbox.Outcome) error {
	groups, touched := map[change]sqldialect.Set{}, map[outbox.Key]struct{}{}
	for run := outcomes; len(run) > 0; {
		c, n := changeOf(run[0]), 0
		seqs := groups[c]
		for ; n < len(run) && changeOf(run[n]) == c; n++ {
			seqs = append(seqs, run[n].Seq)
			if c.mayRelease() && run[n].Key != (outbox.Key{}) {
				touched[run[n].Key] = struct{}{}
			}
		}
		groups[c], run = seqs, run[n:]
	}
	return s.transact(ctx, func(tx session) error {
		if err := tx.holdFence(fenceOf(leases)); err != nil {
			return err
		}
		for c, seqs := range groups {
			slices.Sort(seqs)
			if err := tx.apply(c, seqs); err != nil {
				return err
			}
		}
		for keys := range slices.Chunk(slices.Collect(maps.Keys(touched)), keysPerQuery) {
			if err := tx.promote(keys); err != nil {
				return err
			}
		}
		return nil
	})
}

func changeOf(outcome outbox.Outcome) change {
	c := change{parked: outcome.Parked, verdict: outcome.Verdict}
	if outcome.Failure != nil {
		c.failure = *outcome.Failure
	}
	return c
}

// mayRelease reports whether the change can leave waiting events with none ahead of them.
func (c change) mayRelease() bool {
	return c.parked || c.verdict == outbox.Wait || c.verdict == outbox.Bury
}

func (s session) apply(c change, seqs sqldialect.Set) (err error) {
	table, values := "{events}", copiedValues
	if c.parked {
		table, values = "{parked}", copiedColumns
	}
	switch c.verdict {
	case outbox.Delete:
	case outbox.Retain: // A replay's original is there already.
		_, err = s.changeEach(seqs, retain+values+" FROM "+table+" e WHERE NOT replayed AND seq ?")
	case outbox.Wait:
		_, err = s.changeEach(seqs, park+"'waiting', "+behind+", 0, 0, '', NULL FROM {events} e WHERE seq ?")
	case outbox.Postpone:
		_, err = s.changeEach(seqs, park+"'delayed', "+apart+", 0, 0, '', deliver_at FROM {events} e WHERE seq ?")
	case outbox.Hold, outbox.Bury:
		if err = s.recordFailure(c, seqs); c.parked {
			return err
		}
	}
	if err == nil {
		_, err = s.changeEach(seqs, "{delete "+table+"} WHERE seq ?")
	}
	return err
}

func (s session) recordFailure(c change, seqs sqldialect.Set) error {
	state, place, dueAt := "'dead'", apart, "NULL"
	args := []any{c.failure.Attempts, c.failure.Strikes, c.failure.Error}
	if c.verdict == outbox.Hold {
		state, dueAt, args = "'held'", "{after ?}", append(args, c.failure.RetryIn.Microseconds())
	}
	if c.failure.HoldsKey {
		place = first
	}
	template := park + state + ", " + place + ", ?, ?, {bytes ?}, " + dueAt + " FROM {events} e WHERE seq ?"
	if c.parked {
		template = "{update {parked}} SET state = " + state + ", place = " + place +
			", attempts = ?, strikes = ?, last_error = {bytes ?}, due_at = " + dueAt + " WHERE state <> 'discarded' AND seq ?"
	}
	_, err := s.changeEach(seqs, template, args...)
	return err
}

// promote puts the oldest waiting event first, and makes it due, in each key that has no first.
func (s session) promote(keys []outbox.Key) error {
	const leader = `SELECT seq FROM (SELECT seq, place FROM {parked} WHERE ` + ofKey + ` AND place < ` + apart +
		` ORDER BY place, seq LIMIT 1) leader WHERE place = ` + behind
	var args []any
	for _, key := range keys {
		args = append(args, key.ID, key.Type)
	}
	seqs, err := s.numbers(leader+strings.Repeat(" UNION ALL "+leader, len(keys)-1), args...)
	if err == nil {
		_, err = s.changeEach(seqs, `{update {parked}} SET place = `+first+`, due_at = {epoch},
			state = CASE WHEN state = 'waiting' THEN 'held' ELSE state END WHERE seq ?`)
	}
	return err
}

// Expire implements [outbox.Store].
func (s *Store) Expire(ctx context.Context, retention time.Duration, limit int) (removed int, err error) {
	err = s.transact(ctx, func(tx session) error {
		seqs, err := tx.numbers("SELECT seq FROM {delivered} WHERE processed_at < {after ?} ORDER BY processed_at LIMIT ?",
			-retention.Microseconds(), limit)
		if err == nil {
			removed, err = tx.changeEach(seqs, "{delete {delivered}} WHERE seq ?")
		}
		return err
	})
	return removed, err
}
