package dialects

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/gormbox/gormbox/outbox"
)

// searchWindow is the most rows that one query looks through for matches that no index finds.
const searchWindow = 100_000

// selection is a filter as SQL.
type selection struct {
	state outbox.State
	// inState is a FROM clause with the start of a WHERE clause. An index serves it in sequence order.
	inState string
	// matches continues the WHERE clause.
	matches string
	args    []any
	// indexed is true if an index finds the matches, or if every row is one.
	indexed bool
	// Matches lie after the first bound, and up to the second.
	after, upTo int64
}

// exact is the precision that misses no match.
const exact = math.MaxInt32

// selectionOf looks at up to precision matches at each end of a time range, to find their positions.
func (s session) selectionOf(f outbox.Filter, precision int) (selection, error) {
	sel := selection{state: f.State, upTo: math.MaxInt64}
	timeColumn := "created_at"
	switch f.State {
	case outbox.Pending:
		sel.inState = " FROM {events} e WHERE 1 = 1"
	case outbox.Delivered:
		sel.inState, timeColumn = " FROM {delivered} e WHERE 1 = 1", "processed_at"
	case outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Dead:
		sel.inState = " FROM {parked} e WHERE state = '" + string(f.State) + "'"
	default:
		return sel, fmt.Errorf("%w: %.60q is not a state; use one of %v", outbox.ErrInvalidFilter, f.State, outbox.States())
	}
	match := func(wanted bool, condition string, arg any) {
		if wanted {
			sel.matches, sel.args = sel.matches+" AND "+condition, append(sel.args, arg)
		}
	}
	match(!f.Since.IsZero(), timeColumn+" >= {at ?}", f.Since.UnixMicro())
	match(!f.Until.IsZero(), timeColumn+" < {at ?}", f.Until.UnixMicro())
	narrow := f.State != outbox.Pending && (f.ID != "" || f.Key.ID != "")
	if f.State == outbox.Delivered && sel.matches != "" && !narrow {
		if err := s.boundByTime(&sel, precision); err != nil {
			return sel, err
		}
	}
	if f.Seq != 0 {
		sel.after, sel.upTo = max(sel.after, f.Seq-1), min(sel.upTo, f.Seq)
	}
	id, err := uuid.Parse(strings.TrimSpace(cmp.Or(f.ID, uuid.Nil.String())))
	if err != nil {
		return sel, fmt.Errorf("%w: the event ID %.60q is not a UUID", outbox.ErrInvalidFilter, f.ID)
	}
	if text := f.Key.Type + f.Key.ID + f.EventType; !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return sel, fmt.Errorf("%w: %.60q is not UTF-8 text without NUL", outbox.ErrInvalidFilter, text)
	}
	match(f.ID != "", "id = ?", id.String())
	match(f.Key.Type != "", "aggregate_type = {bytes ?}", f.Key.Type)
	match(f.Key.ID != "", "aggregate_id = {bytes ?}", f.Key.ID)
	match(f.EventType != "", "event_type = {bytes ?}", f.EventType)
	sel.indexed = narrow || sel.matches == ""
	return sel, nil
}

// boundByTime finds the positions that a range of delivery times spans.
func (s session) boundByTime(sel *selection, precision int) error {
	inRange := "SELECT seq FROM (SELECT seq" + sel.inState + sel.matches + " ORDER BY processed_at"
	ends, args := inRange+" LIMIT ?) oldest", append(slices.Clip(sel.args), precision)
	if precision != exact {
		ends, args = ends+" UNION ALL "+inRange+" DESC LIMIT ?) newest", slices.Repeat(args, 2)
	}
	return s.each([]any{&sel.after, &sel.upTo}, nil, "SELECT COALESCE(MIN(seq) - 1, 0), COALESCE(MAX(seq), 0) FROM ("+ends+") ends", args...)
}

// between returns the FROM and WHERE clauses for the matches in a range, with their parameters and more.
func (sel selection) between(after, upTo int64, more ...any) (string, []any) {
	return sel.inState + sel.matches + " AND seq > ? AND seq <= ?", slices.Concat(sel.args, []any{after, upTo}, more)
}

// windowEnd returns how far the search after a cursor goes.
func (s session) windowEnd(sel selection, cursor int64) (int64, error) {
	if sel.indexed {
		return sel.upTo, nil
	}
	ends, err := s.numbers("SELECT seq"+sel.inState+" AND seq > ? AND seq <= ? ORDER BY seq LIMIT 1 OFFSET ?",
		cursor, sel.upTo, searchWindow-1)
	return append(ends, sel.upTo)[0], err
}

// lastSeq returns the position of the state's newest event.
func (s session) lastSeq(sel selection) (int64, error) {
	last, err := s.numbers("SELECT seq"+sel.inState+" AND seq <= ? ORDER BY seq DESC LIMIT 1", sel.upTo)
	return append(last, 0)[0], err
}

func timeOf(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros).UTC()
}
