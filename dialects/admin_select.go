package dialects

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// Select implements [outbox.Admin].
func (s *Store) Select(ctx context.Context, filter outbox.Filter, limit int) (outbox.Selection, error) {
	if limit < 1 {
		return nil, fmt.Errorf("%w: the limit of a selection must be at least 1", outbox.ErrInvalidFilter)
	}
	var queries []query
	err := s.inspect(ctx, filter, exact, func(on session, q query) (err error) {
		q.upTo, err = on.lastSeq(q) // Or a busy outbox could keep the search going for ever.
		queries = append(queries, q)
		return err
	})
	var selected outbox.Selection
	for _, q := range queries {
		if err == nil && len(selected) < limit {
			var found outbox.Selection
			found, err = s.selectIn(ctx, q, limit-len(selected))
			selected = append(selected, found...)
		}
	}
	if err != nil {
		return nil, err
	}
	return selected, nil
}

func (s *Store) selectIn(ctx context.Context, q query, limit int) (outbox.Selection, error) {
	if q.limited {
		return s.selectAmong(ctx, q, limit)
	}
	var selected outbox.Selection
	for q.after < q.upTo && len(selected) < limit {
		wanted := min(limit-len(selected), searchWindow)
		if q.cause != "" {
			wanted = causeSample
		}
		err := s.read(ctx, largeRead, func(on session) error {
			end, err := on.windowEnd(q, q.after)
			if err != nil {
				return err
			}
			from, args := q.between(q.after, end, wanted)
			read, err := on.marks(q, from+" ORDER BY seq LIMIT ?", args...)
			if read.rows == wanted {
				end = read.last
			}
			selected, q.after = append(selected, read.matches...), end
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return selected[:min(len(selected), limit)], nil
}

// selectAmong is Select for a query that is limited to a selection.
func (s *Store) selectAmong(ctx context.Context, q query, limit int) (selected outbox.Selection, _ error) {
	for batch := range slices.Chunk(q.only, bulkBatch) {
		var found outbox.Selection
		err := s.read(ctx, largeRead, func(on session) (err error) {
			found, err = on.stillMatching(q, batch)
			return err
		})
		if err != nil {
			return nil, err
		}
		selected = append(selected, found...)
		if len(selected) >= limit {
			return selected[:limit], nil
		}
	}
	return selected, nil
}

// stillMatching returns the events of a sorted selection that are at their positions, and match a query.
func (s session) stillMatching(q query, sorted outbox.Selection) (matching outbox.Selection, _ error) {
	for chunk := range slices.Chunk(sorted, s.dialect.MaxSet) {
		seqs := positionsOf(chunk)
		from, args := q.between(max(q.after, seqs[0]-1), min(q.upTo, seqs[len(seqs)-1]), seqs)
		found, err := s.marks(q, from+" AND seq ? ORDER BY seq", args...)
		if err != nil {
			return nil, err
		}
		for _, mark := range found.matches {
			if holds(chunk, mark) {
				matching = append(matching, mark)
			}
		}
	}
	return matching, nil
}

// marksRead is the result of one statement: so many rows up to a last position, of which some have the query's cause.
type marksRead struct {
	matches outbox.Selection
	rows    int
	last    int64
}

// marks reads the events that a FROM clause, with what follows it, finds.
func (s session) marks(q query, from string, args ...any) (read marksRead, err error) {
	var id, lastError string
	template, columns, patterns := "SELECT seq, {id id}", []any{&read.last, &id}, errorPatterns{}
	if q.cause != "" {
		template, columns = template+", last_error", append(columns, &lastError)
	}
	err = s.each(columns, func() {
		read.rows++
		if q.cause == "" || patterns.has(lastError, q.cause) {
			read.matches = append(read.matches, outbox.MarkOf(read.last, id))
		}
	}, template+from, args...)
	return read, err
}

// sortedSet returns a copy in order of position, without repetitions.
func sortedSet(selection outbox.Selection) outbox.Selection {
	sorted := slices.Clone(selection)
	slices.SortFunc(sorted, compareMarks)
	return slices.Compact(sorted)
}

func holds(sorted outbox.Selection, mark outbox.Mark) bool {
	_, found := slices.BinarySearchFunc(sorted, mark, compareMarks)
	return found
}

func compareMarks(a, b outbox.Mark) int {
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.IDHash, b.IDHash))
}

func positionsOf(selection outbox.Selection) sqldialect.Set {
	seqs := make(sqldialect.Set, len(selection))
	for i, mark := range selection {
		seqs[i] = mark.Seq
	}
	return seqs
}
