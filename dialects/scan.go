package dialects

import (
	"context"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// The places of a parked event in its key's line.
const (
	first  = "0" // it holds the key
	behind = "1" // it waits for the first
	apart  = "2" // it has no order
)

// Conditions on a pending event e.
const (
	isUnordered = "(e.unordered OR e.deliver_at IS NOT NULL)"
	// The first half spares the lookup by key while nothing is parked.
	isBlocked = `(EXISTS (SELECT 1 FROM {parked} WHERE state IN ('held', 'dead', 'discarded')) AND NOT ` + isUnordered + `
		AND (SELECT 1 FROM {parked} p WHERE p.aggregate_id = {bytes e.aggregate_id}
			AND p.aggregate_type = {bytes e.aggregate_type} AND p.place = ` + first + ` LIMIT 1) IS NOT NULL)`
)

// longList is the length from which a list of events is likely to reach its limit.
const longList = 4096

// refs runs a query for the position, hash and size of up to limit pending events.
func (s session) refs(limit int, template string, args ...any) (refs []outbox.Ref, err error) {
	var seq, hash, size int64 // Other types would be converted through text.
	err = s.each([]any{&seq, &hash, &size}, func() {
		if len(refs) == longList { // By itself, append would copy it five times over.
			refs = slices.Grow(refs, max(0, limit-longList))
		}
		refs = append(refs, s.placed(outbox.Ref{Seq: seq, Hash: hash, Size: int(size)}))
	}, template, args...)
	return refs, err
}

func (s *Store) placed(ref outbox.Ref) outbox.Ref {
	ref.Partition = int(ref.Hash & int64(s.dialect.Partitions-1))
	return ref
}

// Scan implements [outbox.Store].
func (s *Store) Scan(ctx context.Context, scan outbox.Scan) ([]outbox.Ref, error) {
	// A poll is one plain query. With a large limit, the planner would sort a backlog that it does not expect.
	if s.dialect.TunesReads && !s.busy() && scan.Limit > largeRead {
		poll := scan
		poll.Limit = largeRead
		if refs, err := s.scan(ctx, poll); err != nil || len(refs) < largeRead {
			return refs, err
		}
	}
	return s.scan(ctx, scan)
}

func (s *Store) scan(ctx context.Context, scan outbox.Scan) (refs []outbox.Ref, err error) {
	template, args := "SELECT seq, {hash}, {size} FROM {events} WHERE 1 = 1", []any{}
	if len(scan.Leases) < s.dialect.Partitions {
		template, args = template+" AND "+pendingInMask, append(args, fenceOf(scan.Leases).mask)
	}
	if len(scan.Except) > 0 {
		template, args = template+" AND NOT ({hash} ?)", append(args, sqldialect.Set(scan.Except))
	}
	mark, err := s.markFloor(ctx, scan.Leases)
	if err != nil {
		return nil, err
	}
	if mark.start > 0 {
		template += " AND seq >= CASE WHEN " + s.dialect.Epoch + " = ? THEN CAST(? AS {bigint}) ELSE 0 END"
		args = append(args, s.sql.Expand("{events}"), mark.epoch, mark.start)
	}
	err = s.read(ctx, 0, func(on session) error {
		refs, err = on.refs(scan.Limit, template+" ORDER BY seq LIMIT ?", append(args, scan.Limit)...)
		return err
	})
	s.floor.raise(mark, scan, refs, err)
	if len(refs) >= largeRead {
		s.busyUntil.Store(time.Now().Add(busyPeriod).UnixNano())
	}
	return refs, err
}

// Sample implements [outbox.Store]. It takes the newest key of each topic, and keys at random.
func (s *Store) Sample(ctx context.Context, leases []outbox.Lease, limit int) ([]outbox.Ref, error) {
	return s.pool(ctx).refs(limit, `
		WITH firsts AS (
			SELECT MIN(seq) AS seq FROM {events} e WHERE `+pendingInMask+`
			GROUP BY {hash}, aggregate_id, aggregate_type, CASE WHEN `+isUnordered+` THEN seq ELSE 0 END),
		free AS (
			SELECT e.seq, e.topic, e.aggregate_type FROM firsts JOIN {events} e ON e.seq = firsts.seq
			WHERE (e.deliver_at IS NULL OR e.deliver_at <= {now}) AND NOT `+isBlocked+`)
		SELECT e.seq, {hash}, {size} FROM (
			SELECT seq FROM (SELECT MAX(seq) AS seq FROM free GROUP BY topic, aggregate_type ORDER BY {random} LIMIT ?) by_topic
			UNION SELECT seq FROM (SELECT seq FROM free ORDER BY {random} LIMIT ?) at_random
		) chosen JOIN {events} e ON e.seq = chosen.seq ORDER BY e.seq`,
		fenceOf(leases).mask, (limit+1)/2, limit/2)
}
