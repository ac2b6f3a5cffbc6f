package dialects

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const maxPageSize = 10_000

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, filter outbox.Filter, cursor int64, limit int) (outbox.Page, error) {
	if limit < 1 || limit > maxPageSize {
		return outbox.Page{}, fmt.Errorf("%w: a page holds 1 to 10,000 events", outbox.ErrInvalidFilter)
	}
	return s.page(ctx, filter, cursor, limit, "NULL")
}

// Show implements [outbox.Admin].
func (s *Store) Show(ctx context.Context, filter outbox.Filter) (outbox.Entry, error) {
	states := []outbox.State{filter.State}
	if filter.State == "" { // The hot table has no index, so it comes last.
		states = []outbox.State{outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delivered, outbox.Delayed, outbox.Pending}
	}
	for _, filter.State = range states {
		for cursor, more := int64(0), true; more; more = cursor != 0 {
			page, err := s.page(ctx, filter, cursor, 1, "payload")
			if err != nil {
				return outbox.Entry{}, err
			}
			if len(page.Entries) > 0 {
				return page.Entries[0], nil
			}
			cursor = page.Next
		}
	}
	return outbox.Entry{}, outbox.ErrNotFound
}

// page first looks right after the cursor: to find where a long range of times lies can take a second.
func (s *Store) page(ctx context.Context, filter outbox.Filter, cursor int64, limit int, payload string) (page outbox.Page, err error) {
	hasTimes := filter.State == outbox.Delivered && (!filter.Since.IsZero() || !filter.Until.IsZero())
	for _, precision := range []int{0, exact} {
		page = outbox.Page{}
		err = s.inspect(ctx, filter, precision, func(on session, q query) error {
			part, err := on.list(q, listing{cursor, limit, filter.NewestFirst, payload})
			page = merge(page, part, limit, filter.NewestFirst)
			return err
		})
		if err != nil || !hasTimes || len(page.Entries) == limit || page.Next == 0 {
			break
		}
	}
	return page, err
}

// merge joins the pages of two tables, up to where the shorter search has got.
func merge(a, b outbox.Page, limit int, newestFirst bool) outbox.Page {
	compare := cmp.Compare[int64]
	if newestFirst {
		compare = func(x, y int64) int { return cmp.Compare(y, x) }
	}
	merged := outbox.Page{Entries: append(a.Entries, b.Entries...), Next: cmp.Or(a.Next, b.Next)}
	if b.Next != 0 && compare(b.Next, merged.Next) < 0 {
		merged.Next = b.Next
	}
	merged.Entries = slices.DeleteFunc(merged.Entries, func(e outbox.Entry) bool { return merged.Next != 0 && compare(e.Seq, merged.Next) > 0 })
	slices.SortStableFunc(merged.Entries, func(x, y outbox.Entry) int { return compare(x.Seq, y.Seq) })
	if len(merged.Entries) > limit {
		merged.Entries, merged.Next = merged.Entries[:limit], merged.Entries[limit-1].Seq
	}
	return merged
}

// listing is what a page is asked for with.
type listing struct {
	cursor      int64
	limit       int
	newestFirst bool
	payload     string // the column, or NULL
}

// list reads one window. It can return more entries than the limit.
func (s session) list(q query, l listing) (page outbox.Page, err error) {
	after, upTo, next, err := s.window(q, l)
	if err != nil {
		return page, err
	}
	order := "seq"
	if l.newestFirst {
		order += " DESC"
	}
	page.Next = next
	wanted := l.limit + 1 // One more shows whether there are more.
	if q.cause != "" && l.payload == "NULL" {
		wanted = max(wanted, bulkBatch)
	}
	from, args := q.between(after, upTo, wanted)
	page.Entries, err = s.entries(q, l.payload, from+" ORDER BY "+order+" LIMIT ?", args...)
	if len(page.Entries) == wanted {
		page.Entries, page.Next = page.Entries[:wanted-1], page.Entries[wanted-2].Seq
	}
	var patterns errorPatterns
	page.Entries = slices.DeleteFunc(page.Entries, func(e outbox.Entry) bool {
		return q.limited && !holds(q.only, outbox.MarkOf(e.Seq, e.ID)) || q.cause != "" && !patterns.has(e.LastError, q.cause)
	})
	return page, err
}

// window returns the positions that a page looks at, and the cursor past them if there are more.
func (s session) window(q query, l listing) (after, upTo, next int64, err error) {
	if l.newestFirst {
		upTo = min(cmp.Or(l.cursor, math.MaxInt64)-1, q.upTo)
		after, err = s.windowStart(q, upTo)
		if after > q.after {
			next = after + 1
		}
		return after, upTo, next, err
	}
	after = max(cmp.Or(l.cursor, q.after), q.after)
	upTo, err = s.windowEnd(q, after)
	if upTo < q.upTo {
		next = upTo
	}
	return after, upTo, next, err
}

func (s session) entries(q query, payload, from string, args ...any) (entries []outbox.Entry, err error) {
	ofTable := "size, attempts, last_error, {micros due_at}, NULL"
	switch q.table {
	case "{events}":
		ofTable = "{size}, 0, '', {micros deliver_at}, NULL"
	case "{delivered}":
		ofTable = "size, 0, '', NULL, {micros processed_at}"
	}
	var (
		r                            row
		entry                        = outbox.Entry{State: q.state}
		storedAt, dueAt, processedAt *int64
	)
	columns := r.columns(&r.Payload, &r.Unordered, &storedAt, &entry.Size, &entry.Attempts, &entry.LastError, &dueAt, &processedAt)
	err = s.each(columns, func() {
		entry.Message, _ = r.message() // The forwarder reports an unreadable row as its error.
		entry.Seq, entry.StoredAt, entry.DueAt, entry.ProcessedAt = r.seq, timeOf(storedAt), timeOf(dueAt), timeOf(processedAt)
		if dueAt != nil && *dueAt == 0 { // At once.
			entry.DueAt = time.Time{}
		}
		entries = append(entries, entry)
	}, "SELECT "+messageColumns+", "+payload+", "+unorderedAsBool+", {micros created_at}, "+ofTable+from, args...)
	return entries, err
}
