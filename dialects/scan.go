package dialects

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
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
			AND p.{keytype} = {bytes e.{keytype}} AND p.place = ` + first + ` LIMIT 1) IS NOT NULL)`
)

// longList is the length from which a list of events is likely to reach its limit.
const longList = 4096

// refs runs a query for the refs of up to limit pending events.
func (s session) refs(limit int, template string, args ...any) (refs []relay.Ref, err error) {
	var r refRow
	err = s.each(r.columns(), func() {
		if len(refs) == longList { // By itself, append would copy it five times over.
			refs = slices.Grow(refs, max(0, limit-longList))
		}
		refs = append(refs, r.ref(s.dialect))
	}, template, args...)
	return refs, err
}

// refRow receives the columns of a ref. Other types of numbers would be converted through text.
type refRow struct {
	seq, sizeAndHash int64
	stamp            stamp
	parked           bool
}

// A ref has the low half of its key's hash. That shares a column with the size, since each column costs a conversion.
const (
	hashBits = 32
)

var (
	lowHalf           = " & " + strconv.FormatInt(1<<hashBits-1, 10)
	pendingRefColumns = refColumns("{size}", "{hash}")
	parkedRefColumns  = refColumns("size", "key_hash")
)

func refColumns(size, hash string) string {
	return "seq, {stamp}, CAST(" + size + " AS {bigint}) * " + strconv.FormatInt(1<<hashBits, 10) + " + (" + hash + lowHalf + ")"
}

func (r *refRow) columns(more ...any) []any {
	return append([]any{&r.seq, &r.stamp, &r.sizeAndHash}, more...)
}

func (r *refRow) ref(dialect Dialect) relay.Ref {
	hash := int64(uint32(r.sizeAndHash))
	return relay.Ref{
		Seq: r.seq, Stamp: int64(r.stamp), Hash: hash, Partition: int(hash) & (dialect.Partitions - 1),
		Size: int(r.sizeAndHash >> hashBits), Parked: r.parked,
	}
}

// Scan implements [relay.Store].
func (s *internals) Scan(ctx context.Context, scan relay.Scan) ([]relay.Ref, error) {
	if scan.Above != 0 {
		return s.pool(ctx).refs(scan.Limit, "SELECT "+pendingRefColumns+" FROM {events} {where} seq > ? AND "+pendingInMask+" ORDER BY seq LIMIT ?",
			scan.Above, maskOf(scan.Leases), scan.Limit)
	}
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

func (s *internals) scan(ctx context.Context, scan relay.Scan) (refs []relay.Ref, err error) {
	mark := s.markFor(ctx, scan.Leases)
	refs, err = s.scanAbove(ctx, scan, mark)
	if err == nil && mark.refutedBy(refs) {
		s.watermark.reset(time.Now())
		mark = scanMark{}
		refs, err = s.scanAbove(ctx, scan, mark)
	}
	if err != nil {
		return nil, err
	}
	s.watermark.raise(mark, scan, refs)
	if len(refs) >= largeRead {
		s.busyUntil.Store(time.Now().Add(busyPeriod).UnixNano())
	}
	return refs, nil
}

func (s *internals) scanAbove(ctx context.Context, scan relay.Scan, mark scanMark) (refs []relay.Ref, err error) {
	err = s.read(ctx, 0, func(on session) error {
		template, args := s.fromHead(mark.lowest())
		template = "SELECT " + pendingRefColumns + " FROM {events} {where} " + template
		if len(scan.Leases) < s.dialect.Partitions {
			template, args = template+" AND "+pendingInMask, append(args, maskOf(scan.Leases))
		}
		if len(scan.Except) > 0 {
			template, args = template+" AND NOT (({hash}"+lowHalf+") ?)", append(args, sqldialect.Filter(scan.Except))
		}
		template, args = template+" ORDER BY seq LIMIT ?", append(args, scan.Limit)
		if mark.incarnation != "" { // The same statement tests the mark, and adds a row if that does not hold.
			sequence := s.dialect.Sequence
			template = "(" + template + ") UNION ALL SELECT 0, 0, CAST(? AS {bigint}) WHERE " + sequence.Incarnation + " <> ? OR " + sequence.Last + " < ?"
			args = append(args, int64(refutation)<<hashBits, s.eventsTable(), mark.incarnation, s.eventsTable(), mark.highest)
		}
		refs, err = on.refs(scan.Limit, template, args...)
		return err
	})
	return refs, err
}

// fromHead returns the condition for the pending events from a position on. After the sequence was set back,
// events above its current value are the oldest, so the condition selects only them until they are gone.
func (s *internals) fromHead(lowest int64) (string, []any) {
	if s.dialect.Sequence == nil {
		return "1 = 1", nil
	}
	return "seq >= COALESCE((SELECT seq FROM {events} {where} seq > " + s.dialect.Sequence.Last + " ORDER BY seq LIMIT 1), ?)",
		[]any{s.eventsTable(), lowest}
}
