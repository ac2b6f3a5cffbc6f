package dialects

import (
	"context"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// unorderedAsBool scans as a bool, though the column takes any number on MySQL and SQLite.
	unorderedAsBool = "(unordered <> FALSE)"
)

// inspect runs work on the events that a filter selects, once for each table that has some. A precision of zero bounds nothing.
func (s *Store) inspect(ctx context.Context, filter outbox.Filter, precision int, work func(session, query) error) error {
	queries, err := s.queriesOf(filter)
	if err != nil {
		return err
	}
	return s.read(ctx, largeRead, func(on session) error {
		for _, q := range queries {
			if err := on.boundByID(&q, filter); err != nil {
				return err
			}
			if err := on.boundByTime(&q, filter, precision); err != nil {
				return err
			}
			if err := work(on, q); err != nil {
				return err
			}
		}
		return nil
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
		err = s.inspect(ctx, outbox.Filter{State: state}, exact, func(on session, q query) error {
			part, err := on.count(q)
			if err != nil {
				return err
			}
			count := status.Counts[state]
			// A long backlog is no reason to call the number of delayed events an estimate.
			status.Counts[state] = outbox.Count{N: count.N + part.N, Estimated: count.Estimated || part.Estimated && part.N > 0}
			if part.N == 0 {
				return nil
			}
			age, err := on.oldestAge(q)
			status.OldestAge = max(status.OldestAge, age)
			return err
		})
	}
	if err == nil {
		err = s.addTopics(ctx, &status)
	}
	return status, err
}

// oldestAge looks at the first events only, which a few with a delay cannot mislead.
func (s session) oldestAge(q query) (time.Duration, error) {
	const first = " LIMIT 1000) oldest"
	var from string
	switch {
	case q.state == outbox.Pending:
		from = "(SELECT " + dueSince + " AS since" + q.inState + " ORDER BY seq" + first
	case q.state == outbox.Delayed && q.table == "{parked}":
		from = "(SELECT due_at AS since, state FROM {parked} WHERE due_at < {now} ORDER BY due_at" + first + " WHERE state = 'delayed'"
	case q.state == outbox.Delayed, q.state == outbox.Delivered:
		return 0, nil
	default:
		from = "(SELECT created_at AS since" + q.inState + " ORDER BY seq" + first
	}
	var now, since *int64
	if err := s.each([]any{&now, &since}, nil, "SELECT {micros {now}}, MIN({micros since}) FROM "+from); err != nil || since == nil {
		return 0, err
	}
	return timeOf(now).Sub(timeOf(since)), nil // Sub does not overflow.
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
