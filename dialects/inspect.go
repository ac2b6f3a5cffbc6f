package dialects

import (
	"context"
	"fmt"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	countCap    = 100_000
	maxPageSize = 10_000
)

// inspect runs work on the events that a filter selects.
func (s *Store) inspect(ctx context.Context, filter outbox.Filter, precision int, work func(session, selection) error) error {
	return s.read(ctx, largeRead, func(on session) error {
		sel, err := on.selectionOf(filter, precision)
		if err != nil {
			return err
		}
		return work(on, sel)
	})
}

// Status implements [outbox.Admin].
func (s *Store) Status(ctx context.Context) (outbox.Status, error) {
	survey, err := s.Survey(ctx)
	status := outbox.Status{Survey: survey, Counts: map[outbox.State]outbox.Count{}}
	for _, state := range outbox.States() {
		if err != nil {
			break
		}
		err = s.inspect(ctx, outbox.Filter{State: state}, exact, func(on session, sel selection) (err error) {
			status.Counts[state], err = on.count(sel)
			if err != nil || status.Counts[state].N == 0 || state == outbox.Delayed || state == outbox.Delivered {
				return err
			}
			ages, err := on.numbers("SELECT {micros {now}} - {micros created_at}" + sel.inState + " ORDER BY seq LIMIT 1")
			status.OldestAge = max(status.OldestAge, time.Duration(append(ages, 0)[0])*time.Microsecond)
			return err
		})
	}
	return status, err
}

// Count implements [outbox.Admin].
func (s *Store) Count(ctx context.Context, filter outbox.Filter) (count outbox.Count, err error) {
	err = s.inspect(ctx, filter, countCap, func(on session, sel selection) (err error) {
		count, err = on.count(sel)
		return err
	})
	return count, err
}

// count counts up to a cap, and takes the rest of the range to be as dense.
func (s session) count(sel selection) (outbox.Count, error) {
	end, err := s.windowEnd(sel, sel.after)
	if err != nil {
		return outbox.Count{}, err
	}
	var n, lowest, highest int64
	from, args := sel.between(sel.after, end, countCap)
	err = s.each([]any{&n, &lowest, &highest}, nil,
		"SELECT COUNT(*), COALESCE(MIN(seq), 0), COALESCE(MAX(seq), 0) FROM (SELECT seq"+from+" ORDER BY seq LIMIT ?) counted", args...)
	if n == countCap {
		end = highest
	}
	if err != nil || end == sel.upTo {
		return outbox.Count{N: n}, err
	}
	last, err := s.lastSeq(sel)
	rest := float64(n) * float64(last-end) / float64(end-lowest+1)
	return outbox.Count{N: n + int64(max(rest, 0)), Estimated: last > end}, err
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, filter outbox.Filter, cursor int64, limit int) (page outbox.Page, err error) {
	if limit < 1 || limit > maxPageSize {
		return page, fmt.Errorf("%w: a page holds 1 to 10,000 events", outbox.ErrInvalidFilter)
	}
	err = s.inspect(ctx, filter, exact, func(on session, sel selection) (err error) {
		page, err = on.list(sel, cursor, limit, "NULL")
		return err
	})
	return page, err
}

// Show implements [outbox.Admin].
func (s *Store) Show(ctx context.Context, filter outbox.Filter) (outbox.Entry, error) {
	states := []outbox.State{filter.State}
	if filter.State == "" { // The hot table has no index, so it comes last.
		states = []outbox.State{outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Delivered, outbox.Pending}
	}
	for _, filter.State = range states {
		for page := (outbox.Page{}); ; {
			err := s.inspect(ctx, filter, exact, func(on session, sel selection) (err error) {
				page, err = on.list(sel, page.Next, 1, "payload")
				return err
			})
			if err != nil {
				return outbox.Entry{}, err
			}
			if len(page.Entries) > 0 {
				return page.Entries[0], nil
			}
			if page.Next == 0 {
				break
			}
		}
	}
	return outbox.Entry{}, outbox.ErrNotFound
}

// Peek returns all pending events with their payloads, oldest first, as tx sees them. It is meant for tests.
func (s *Store) Peek(ctx context.Context, tx Executor) (messages []outbox.Message, err error) {
	var r row
	err = session{s, ctx, tx}.each(r.columns(&r.Payload, &r.Unordered), func() {
		message, _ := r.message() // As in a list.
		messages = append(messages, message)
	}, "SELECT "+messageColumns+", payload, unordered FROM {events} ORDER BY seq")
	return messages, err
}

func (s session) list(sel selection, cursor int64, limit int, payload string) (page outbox.Page, err error) {
	cursor = max(cursor, sel.after)
	end, err := s.windowEnd(sel, cursor)
	if err != nil {
		return page, err
	}
	ofState := "size, attempts, last_error, {micros due_at}, NULL"
	switch sel.state {
	case outbox.Pending:
		ofState = "{size}, 0, '', {micros deliver_at}, NULL"
	case outbox.Delivered:
		ofState = "size, 0, '', NULL, {micros processed_at}"
	}
	var (
		r                            row
		entry                        = outbox.Entry{State: sel.state}
		storedAt, dueAt, processedAt *int64
	)
	from, args := sel.between(cursor, end, limit+1)
	columns := r.columns(&r.Payload, &r.Unordered, &storedAt, &entry.Size, &entry.Attempts, &entry.LastError, &dueAt, &processedAt)
	err = s.each(columns, func() {
		entry.Message, _ = r.message() // The forwarder reports an unreadable row as its error.
		entry.Seq, entry.StoredAt, entry.DueAt, entry.ProcessedAt = r.seq, timeOf(storedAt), timeOf(dueAt), timeOf(processedAt)
		if dueAt != nil && *dueAt == 0 { // At once.
			entry.DueAt = time.Time{}
		}
		page.Entries = append(page.Entries, entry)
	}, "SELECT "+messageColumns+", "+payload+", unordered, {micros created_at}, "+ofState+from+" ORDER BY seq LIMIT ?", args...)
	if len(page.Entries) > limit {
		page.Entries, page.Next = page.Entries[:limit], page.Entries[limit-1].Seq
	} else if end < sel.upTo {
		page.Next = end
	}
	return page, err
}
