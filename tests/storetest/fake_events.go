package storetest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

func (f *Fake) where(matches func(*fakeRow) bool) (rows []*fakeRow) {
	for _, row := range f.rows {
		if matches(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (row *fakeRow) in(leases []relay.Lease) bool {
	return slices.ContainsFunc(leases, func(lease relay.Lease) bool { return lease.Partition == row.Partition })
}

func (row *fakeRow) scheduled() bool { return row.Parked && !row.at.IsZero() }

func (f *Fake) line(key outbox.Key, p place) []*fakeRow {
	return f.where(func(row *fakeRow) bool { return row.Parked && row.place == p && row.Key == key })
}

func (f *Fake) blocked(row *fakeRow) bool {
	return !row.Parked && !row.Unordered && len(f.line(row.Key, first)) > 0
}

func (f *Fake) find(ref relay.Ref) *fakeRow {
	i, found := slices.BinarySearchFunc(f.rows, ref.Seq, func(row *fakeRow, seq int64) int { return cmp.Compare(row.Seq, seq) })
	if !found || f.rows[i].Identity() != ref.Identity() || f.rows[i].Parked != ref.Parked || f.rows[i].state == outbox.Delivered {
		return nil
	}
	return f.rows[i]
}

func refsOf(rows []*fakeRow, limit int) (refs []relay.Ref) {
	for _, row := range rows[:min(len(rows), limit)] {
		refs = append(refs, row.Ref)
	}
	return refs
}

// Scan implements [relay.Store].
func (f *Fake) Scan(_ context.Context, scan relay.Scan) ([]relay.Ref, error) {
	defer f.lock()()
	return refsOf(f.where(func(row *fakeRow) bool {
		return row.state == outbox.Pending && row.in(scan.Leases) && row.Seq > scan.Above && !slices.Contains(scan.Except, row.Hash)
	}), scan.Limit), nil
}

func (row *fakeRow) queue() relay.Queue { return relay.QueueOf(row.Topic, row.Attempts > 0) }

func (row *fakeRow) wait() time.Duration { return max(0, time.Until(row.at)) }

// queued returns the matching events that have a time, by queue and time.
func (f *Fake) queued(leases []relay.Lease, matches func(relay.Queue) bool) []*fakeRow {
	rows := f.where(func(row *fakeRow) bool { return row.scheduled() && row.in(leases) && matches(row.queue()) })
	slices.SortStableFunc(rows, func(a, b *fakeRow) int { return cmp.Or(cmp.Compare(a.queue(), b.queue()), a.at.Compare(b.at)) })
	return rows
}

// Queues implements [relay.Store].
func (f *Fake) Queues(_ context.Context, leases []relay.Lease, after relay.Queue, limit int) (heads []relay.QueueHead, _ error) {
	defer f.lock()()
	for _, row := range f.queued(leases, func(q relay.Queue) bool { return q > after }) {
		if row.queue() != after && len(heads) < limit {
			after = row.queue()
			heads = append(heads, relay.QueueHead{Queue: after, Wait: row.wait()})
		}
	}
	return heads, nil
}

// Due implements [relay.Store].
func (f *Fake) Due(_ context.Context, scans []relay.DueScan, known map[relay.Identity]bool) (lists []relay.DueList, _ error) {
	defer f.lock()()
	for _, scan := range scans {
		rows := f.queued(scan.Leases, func(q relay.Queue) bool { return q == scan.Queue })
		rows = slices.DeleteFunc(rows[:min(len(rows), scan.Limit+scan.Known+1)], func(row *fakeRow) bool { return known[row.Identity()] })
		var list relay.DueList
		for i, row := range rows {
			if i == scan.Limit || row.wait() > 0 {
				list.More, list.Wait = true, row.wait()
				break
			}
			list.Refs = append(list.Refs, row.Ref)
			if scan.Followers == 0 || row.place != first || row.state != outbox.Held || len(f.line(row.Key, first)) != 1 {
				continue
			}
			for _, ref := range refsOf(f.line(row.Key, behind), max(3, scan.Followers/len(rows))) {
				ref.Behind = true
				list.Refs = append(list.Refs, ref)
			}
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// Load implements [relay.Store].
func (f *Fake) Load(_ context.Context, leases []relay.Lease, refs []relay.Ref) (records []*relay.Record, _ error) {
	defer f.lock()()
	if f.lost(leases) {
		return nil, relay.ErrLeaseLost
	}
	for _, ref := range refs {
		row := f.find(ref)
		if row == nil || row.state == "" {
			return nil, relay.ErrGone
		}
		record := row.Record
		record.Ref, record.Blocked, record.Discard = ref, f.blocked(row), row.state == discarded
		record.Early = !row.Parked && row.at.After(time.Now())
		record.Unordered = row.Unordered || row.Parked && row.place == apart
		records = append(records, &record)
	}
	return records, nil
}

// Complete implements [relay.Store].
func (f *Fake) Complete(_ context.Context, outcomes []relay.Outcome) error {
	defer f.lock()()
	return f.applyAll(outcomes)
}

func (f *Fake) applyAll(outcomes []relay.Outcome) error {
	if slices.ContainsFunc(outcomes, func(o relay.Outcome) bool { return o.Verdict < relay.Delete || o.Verdict > relay.Postpone }) {
		return errors.New("unknown verdict")
	}
	for _, outcome := range outcomes {
		if row := f.find(outcome.Ref); row != nil && row.ID == outcome.ID {
			f.apply(row, outcome)
		}
	}
	return nil
}

// Settle implements [relay.Store].
func (f *Fake) Settle(_ context.Context, leases []relay.Lease, outcomes []relay.Outcome) error {
	defer f.lock()()
	if f.lost(leases) {
		return relay.ErrLeaseLost
	}
	if err := f.applyAll(outcomes); err != nil {
		return err
	}
	for _, lease := range leases {
		f.partitions[lease.Partition].Lease = lease.Next()
	}
	for _, outcome := range outcomes {
		if waiting := f.line(outcome.Key, behind); len(waiting) > 0 && len(f.line(outcome.Key, first)) == 0 {
			waiting[0].place, waiting[0].at = first, time.Unix(0, 0)
			if waiting[0].state == outbox.Waiting {
				waiting[0].state = outbox.Held
			}
		}
	}
	return nil
}

func (f *Fake) apply(row *fakeRow, outcome relay.Outcome) {
	switch failure := outcome.Failure; outcome.Verdict {
	case relay.Delete:
		f.rows = slices.DeleteFunc(f.rows, func(other *fakeRow) bool { return other == row })
	case relay.Retain:
		row.Parked, row.state, row.at = false, outbox.Delivered, time.Now()
	case relay.Wait:
		row.Parked, row.state, row.place, row.at = true, outbox.Waiting, behind, time.Time{}
	case relay.Postpone:
		row.Parked, row.state = true, outbox.Delayed
	case relay.Hold, relay.DeadLetter:
		if row.state == discarded {
			return
		}
		row.Parked, row.state, row.place, row.at = true, outbox.Dead, apart, time.Time{}
		if row.Attempts, row.CountedFailures = failure.Attempts, failure.CountedFailures; failure.HoldsKey {
			row.place = first
		}
		if outcome.Verdict == relay.Hold {
			row.state, row.at = outbox.Held, time.Now().Add(failure.RetryIn)
		}
	}
}
