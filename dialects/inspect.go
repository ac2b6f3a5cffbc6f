package dialects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	maxPageSize = 10_000
	// unorderedAsBool scans as a bool, though the column takes any number on MySQL and SQLite.
	unorderedAsBool = "(unordered <> FALSE)"
)

// inspect runs work on the events that a filter selects.
func (s *Store) inspect(ctx context.Context, filter outbox.Filter, precision int, work func(session, query) error) error {
	q, err := s.queryOf(filter)
	if err != nil {
		return err
	}
	return s.read(ctx, largeRead, func(on session) error {
		if err := on.boundByTime(&q, filter, precision); err != nil {
			return err
		}
		return work(on, q)
	})
}

// Status implements [outbox.Admin].
func (s *Store) Status(ctx context.Context) (outbox.Status, error) {
	survey, err := s.internal.Survey(ctx)
	status := outbox.Status{Forwarders: survey.Forwarders, Counts: map[outbox.State]outbox.Count{}}
	for _, p := range survey.Partitions {
		status.Partitions = append(status.Partitions, outbox.Partition{Partition: p.Partition, Owner: p.Owner})
	}
	for _, state := range outbox.States() {
		if err != nil {
			break
		}
		err = s.inspect(ctx, outbox.Filter{State: state}, exact, func(on session, q query) (err error) {
			status.Counts[state], err = on.count(q)
			if err != nil || status.Counts[state].N == 0 || state == outbox.Delayed || state == outbox.Delivered {
				return err
			}
			var now, storedAt *int64
			err = on.each([]any{&now, &storedAt}, nil, "SELECT {micros {now}}, {micros created_at}"+q.inState+" ORDER BY seq LIMIT 1")
			status.OldestAge = max(status.OldestAge, timeOf(now).Sub(timeOf(storedAt))) // Sub does not overflow.
			return err
		})
	}
	if err == nil {
		err = s.addTopics(ctx, &status)
	}
	return status, err
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, filter outbox.Filter, cursor int64, limit int) (page outbox.Page, err error) {
	if limit < 1 || limit > maxPageSize {
		return page, fmt.Errorf("%w: a page holds 1 to 10,000 events", outbox.ErrInvalidFilter)
	}
	err = s.inspect(ctx, filter, exact, func(on session, q query) (err error) {
		page, err = on.list(q, cursor, limit, "NULL")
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
			err := s.inspect(ctx, filter, exact, func(on session, q query) (err error) {
				page, err = on.list(q, page.Next, 1, "payload")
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
func (s *internals) Peek(ctx context.Context, tx Executor) (messages []outbox.Message, err error) {
	var r row
	err = session{s.Store, ctx, tx}.each(r.columns(&r.Payload, &r.Unordered), func() {
		message, _ := r.message() // As in a list.
		messages = append(messages, message)
	}, "SELECT "+messageColumns+", payload, "+unorderedAsBool+" FROM {events} ORDER BY seq")
	return messages, err
}

func (s session) list(q query, cursor int64, limit int, payload string) (page outbox.Page, err error) {
	cursor = max(cmp.Or(cursor, q.after), q.after)
	end, err := s.windowEnd(q, cursor)
	if err != nil {
		return page, err
	}
	ofState := "size, attempts, last_error, {micros due_at}, NULL"
	switch q.state {
	case outbox.Pending:
		ofState = "{size}, 0, '', {micros deliver_at}, NULL"
	case outbox.Delivered:
		ofState = "size, 0, '', NULL, {micros processed_at}"
	}
	var (
		r                            row
		entry                        = outbox.Entry{State: q.state}
		storedAt, dueAt, processedAt *int64
	)
	from, args := q.between(cursor, end, limit+1)
	columns := r.columns(&r.Payload, &r.Unordered, &storedAt, &entry.Size, &entry.Attempts, &entry.LastError, &dueAt, &processedAt)
	err = s.each(columns, func() {
		entry.Message, _ = r.message() // The forwarder reports an unreadable row as its error.
		entry.Seq, entry.StoredAt, entry.DueAt, entry.ProcessedAt = r.seq, timeOf(storedAt), timeOf(dueAt), timeOf(processedAt)
		if dueAt != nil && *dueAt == 0 { // At once.
			entry.DueAt = time.Time{}
		}
		page.Entries = append(page.Entries, entry)
	}, "SELECT "+messageColumns+", "+payload+", "+unorderedAsBool+", {micros created_at}, "+ofState+from+" ORDER BY seq LIMIT ?", args...)
	if len(page.Entries) > limit {
		page.Entries, page.Next = page.Entries[:limit], page.Entries[limit-1].Seq
	} else if end < q.upTo {
		page.Next = end
	}
	if q.limited {
		page.Entries = slices.DeleteFunc(page.Entries, func(e outbox.Entry) bool { return !holds(q.only, outbox.MarkOf(e.Seq, e.ID)) })
	}
	return page, err
}
