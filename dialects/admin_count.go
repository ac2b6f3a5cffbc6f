package dialects

import (
	"context"
	"math"

	"github.com/gormbox/gormbox/outbox"
)

const (
	countCap = 100_000
	// maxEras bounds the queries of an estimate.
	maxEras = 100
)

// Count implements [outbox.Admin].
func (s *Store) Count(ctx context.Context, filter outbox.Filter) (count outbox.Count, err error) {
	if filter.Only != nil || filter.Cause != "" {
		selected, err := s.Select(ctx, filter, math.MaxInt)
		return outbox.Count{N: int64(len(selected))}, err
	}
	err = s.inspect(ctx, filter, countCap, func(on session, q query) error {
		part, err := on.count(q)
		count = outbox.Count{N: count.N + part.N, Estimated: count.Estimated || part.Estimated}
		return err
	})
	return count, err
}

// count counts up to a cap, and takes the rest of the range to be as dense.
func (s session) count(q query) (outbox.Count, error) {
	end, err := s.windowEnd(q, q.after)
	if err != nil {
		return outbox.Count{}, err
	}
	var n, lowest, highest int64
	from, args := q.between(q.after, end, countCap)
	err = s.each([]any{&n, &lowest, &highest}, nil,
		"SELECT COUNT(*), COALESCE(MIN(seq), 0), COALESCE(MAX(seq), 0) FROM (SELECT seq"+from+" ORDER BY seq LIMIT ?) counted", args...)
	if n == countCap {
		end = highest
	}
	if err != nil || end == q.upTo {
		return outbox.Count{N: n}, err
	}
	rest, err := s.width(q, end, q.upTo)
	if err != nil || rest == 0 || n == 0 {
		return outbox.Count{N: n, Estimated: rest > 0}, err
	}
	counted, err := s.width(q, lowest-1, end)
	density := float64(n) / float64(max(counted, n))
	return outbox.Count{N: n + int64(density*float64(rest)), Estimated: true}, err
}

// width returns how many positions the state's events spread over in a range, without the jumps between eras.
func (s session) width(q query, after, upTo int64) (width int64, _ error) {
	inRange := "SELECT seq" + q.inState + " AND seq > ? AND seq <= ? ORDER BY seq"
	for range maxEras {
		lowest, err := s.numbers(inRange+" LIMIT 1", after, upTo)
		if err != nil || len(lowest) == 0 {
			return width, err
		}
		eraEnd := min(lowest[0]|(eraLength-1), upTo)
		highest, err := s.numbers(inRange+" DESC LIMIT 1", lowest[0]-1, eraEnd)
		if err != nil {
			return width, err
		}
		if len(highest) > 0 {
			width += highest[0] - lowest[0] + 1
		}
		after = eraEnd
	}
	return width, nil
}
