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
	var q query
	err := s.inspect(ctx, filter, exact, func(on session, bounded query) (err error) {
		q = bounded
		q.upTo, err = on.lastSeq(q) // Or a busy outbox could keep the search going for ever.
		return err
	})
	if err != nil {
		return nil, err
	}
	if q.limited {
		return s.selectAmong(ctx, q, limit)
	}
	var selected outbox.Selection
	for q.after < q.upTo && len(selected) < limit {
		var (
			found outbox.Selection
			end   int64
		)
		wanted := min(limit-len(selected), searchWindow)
		err := s.read(ctx, largeRead, func(on session) (err error) {
			end, err = on.windowEnd(q, q.after)
			if err != nil {
				return err
			}
			from, args := q.between(q.after, end, wanted)
			found, err = on.marks(from+" ORDER BY seq LIMIT ?", args...)
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(found) == wanted {
			end = found[wanted-1].Seq
		}
		selected, q.after = append(selected, found...), end
	}
	return selected, nil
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
		found, err := s.marks(from+" AND seq ? ORDER BY seq", args...)
		if err != nil {
			return nil, err
		}
		for _, mark := range found {
			if holds(chunk, mark) {
				matching = append(matching, mark)
			}
		}
	}
	return matching, nil
}

// marks reads the events that a FROM clause, with what follows it, finds.
func (s session) marks(from string, args ...any) (found outbox.Selection, err error) {
	var (
		seq int64
		id  string
	)
	err = s.each([]any{&seq, &id}, func() { found = append(found, outbox.MarkOf(seq, id)) }, "SELECT seq, {id id}"+from, args...)
	return found, err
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
