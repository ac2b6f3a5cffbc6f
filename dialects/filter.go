package dialects

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// searchWindow is the most rows that one query looks through for matches that no index finds.
const searchWindow = 100_000

// query is a filter as SQL.
type query struct {
	state outbox.State
	table string
	// inState is a FROM clause with the start of a WHERE clause. An index serves it in sequence order.
	inState string
	// matches continues the WHERE clause.
	matches string
	args    []any
	// indexed is true if an index finds the matches, or if every row is one.
	indexed bool
	// Matches lie after the first bound, and up to the second.
	after, upTo int64
	// If limited is true, a match must also be in only, which is sorted. The SQL does not check that.
	limited bool
	only    outbox.Selection
	// cause, if not empty, is the pattern of a match's last error. The SQL does not check that either.
	cause string
}

// exact is the precision that misses no match.
const exact = math.MaxInt32

const isEarly = "deliver_at > {now}"

// queriesOf checks a filter, and writes it as SQL for each table that has such events.
// A delayed event is among the pending ones until a forwarder has read it.
func (s *Store) queriesOf(f outbox.Filter) ([]query, error) {
	var queries []query
	switch f.State {
	case outbox.Pending:
		queries = []query{{table: "{events}", inState: "(deliver_at IS NULL OR NOT " + isEarly + ")"}}
	case outbox.Delivered:
		queries = []query{{table: "{delivered}", inState: "1 = 1"}}
	case outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Dead, outbox.Discarded:
		queries = []query{{table: "{parked}", inState: "state = '" + string(f.State) + "'"}}
	default:
		return nil, fmt.Errorf("%w: %.60q is not a state; use one of %v", outbox.ErrInvalidFilter, f.State, outbox.States())
	}
	if f.State == outbox.Delayed && s.group == "" {
		queries = append(queries, query{table: "{events}", inState: "1 = 1", matches: " AND " + isEarly})
	}
	if f.Cause != "" && !slices.Contains(outbox.RetryableStates(), f.State) {
		return nil, fmt.Errorf("%w: only dead and held events have a cause", outbox.ErrInvalidFilter)
	}
	for i, q := range queries {
		q.state, q.inState = f.State, " FROM "+q.table+" e {where} "+q.inState
		q.after, q.upTo = math.MinInt64, math.MaxInt64
		var err error
		if queries[i], err = s.narrowTo(q, f); err != nil {
			return nil, err
		}
	}
	return queries, nil
}

// hasTopic takes two empty texts and the topic. A plain INSERT can leave the topic to its default.
const hasTopic = "CASE WHEN topic <> {bytes ?} THEN {bytes topic} WHEN aggregate_type <> {bytes ?} THEN {bytes aggregate_type} ELSE {bytes event_type} END = {bytes ?}"

func (s *Store) narrowTo(q query, f outbox.Filter) (query, error) {
	f.Key = s.storedKey(f.Key)
	q.matchTimes(f)
	if err := s.checkSearchable(f.ID, f.Key.Type, f.Key.ID, f.EventType, f.Topic, f.TypeOrTopic); err != nil {
		return q, err
	}
	if f.ID != "" {
		if err := s.matchID(&q, f.ID); err != nil {
			return q, err
		}
	}
	for _, field := range []struct{ column, text string }{
		{"aggregate_type", f.Key.Type}, {"aggregate_id", f.Key.ID}, {"event_type", f.EventType},
	} {
		if field.text != "" {
			q.match(field.column+" = {bytes ?}", field.text)
		}
	}
	if f.Topic != "" {
		q.match(hasTopic, "", "", f.Topic)
	}
	if f.TypeOrTopic != "" {
		q.match("(event_type = {bytes ?} OR "+hasTopic+")", f.TypeOrTopic, "", "", f.TypeOrTopic)
	}
	q.cause = f.Cause
	q.indexed = q.matches == "" || q.table != "{events}" && (f.ID != "" || f.Key.ID != "")
	if f.Seq != 0 {
		q.narrow(f.Seq-1, f.Seq)
	}
	if f.Only != nil {
		q.limited, q.only = true, sortedSet(*f.Only)
		if len(q.only) == 0 {
			q.narrow(0, 0)
		} else {
			q.narrow(q.only[0].Seq-1, q.only[len(q.only)-1].Seq)
		}
	}
	return q, nil
}

// checkSearchable refuses a text that the database would not compare with a column.
func (s *Store) checkSearchable(texts ...string) error {
	for _, text := range texts {
		if s.dialect.StrictColumns && (!utf8.ValidString(text) || strings.ContainsRune(text, 0)) {
			return fmt.Errorf("%w: %.60q is not UTF-8 text without NUL", outbox.ErrInvalidFilter, text)
		}
	}
	return nil
}

func (q *query) match(condition string, args ...any) {
	q.matches, q.args = q.matches+" AND "+condition, append(q.args, args...)
}

func (q *query) narrow(after, upTo int64) { q.after, q.upTo = max(q.after, after), min(q.upTo, upTo) }

func (q *query) matchTimes(f outbox.Filter) {
	column := "created_at"
	if f.State == outbox.Delivered {
		column = "processed_at"
	}
	if !f.Since.IsZero() {
		q.match(column+" >= {at ?}", storableMicros(f.Since))
	}
	if !f.Until.IsZero() {
		q.match(column+" < {at ?}", storableMicros(f.Until))
	}
}

// storableMicros keeps a time within the years 1 to 9999. Outside them, MySQL would make it NULL, which matches nothing.
func storableMicros(t time.Time) int64 {
	return min(max(t.UnixMicro(), sqldialect.Earliest), sqldialect.Latest)
}

// matchID finds an ID as it is written and, if it is a UUID, in its standard spelling.
func (s *Store) matchID(q *query, written string) error {
	id, err := uuid.Parse(strings.TrimSpace(written))
	onlyUUIDs := s.dialect.StrictColumns && s.group == ""
	switch {
	case err != nil && onlyUUIDs:
		return fmt.Errorf("%w: the event ID %.60q is not a UUID", outbox.ErrInvalidFilter, written)
	case err != nil:
		q.match("id = {bytes ?}", written)
	case onlyUUIDs || written == id.String():
		q.match("id = ?", id.String())
	default:
		q.match("(id = ? OR id = {bytes ?})", id.String(), written)
	}
	return nil
}

// boundByID narrows a query to the positions that have its ID. They are asked for with no other
// condition: given one, a planner without statistics takes another index, and reads the whole table.
func (s session) boundByID(q *query, f outbox.Filter) error {
	if f.ID == "" || q.table == "{events}" {
		return nil
	}
	var byID query
	if err := s.matchID(&byID, f.ID); err != nil {
		return err
	}
	seqs, err := s.numbers("SELECT seq FROM "+q.table+" WHERE 1 = 1"+byID.matches, byID.args...)
	switch {
	case len(seqs) == 0:
		q.narrow(0, 0)
	case len(seqs) <= s.dialect.MaxSet:
		q.match("seq ?", seqs)
	}
	return err
}

// boundByTime narrows a query to the positions that its range of delivery times spans.
// It looks at up to precision events at each end of the range.
func (s session) boundByTime(q *query, f outbox.Filter, precision int) error {
	if precision == 0 || f.State != outbox.Delivered || q.indexed || q.limited || f.Since.IsZero() && f.Until.IsZero() {
		return nil
	}
	var times query
	times.matchTimes(f)
	inRange := "SELECT seq FROM (SELECT seq" + q.inState + times.matches + " ORDER BY processed_at"
	ends, args := inRange+" LIMIT ?) oldest", append(times.args, precision)
	if precision != exact {
		ends, args = ends+" UNION ALL "+inRange+" DESC LIMIT ?) newest", slices.Repeat(args, 2)
	}
	var after, upTo int64
	err := s.each([]any{&after, &upTo}, nil, "SELECT COALESCE(MIN(seq) - 1, 0), COALESCE(MAX(seq), 0) FROM ("+ends+") ends", args...)
	q.narrow(after, upTo)
	return err
}

// between returns the FROM and WHERE clauses for the matches in a range, with their parameters and more.
func (q query) between(after, upTo int64, more ...any) (string, []any) {
	return q.inState + q.matches + " AND seq > ? AND seq <= ?", slices.Concat(q.args, []any{after, upTo}, more)
}

// windowEnd returns how far the search after a cursor goes.
func (s session) windowEnd(q query, cursor int64) (int64, error) {
	if q.indexed {
		return q.upTo, nil
	}
	ends, err := s.numbers("SELECT seq"+q.inState+" AND seq > ? AND seq <= ? ORDER BY seq LIMIT 1 OFFSET ?",
		cursor, q.upTo, searchWindow-1)
	return append(ends, q.upTo)[0], err
}

// windowStart is windowEnd for a search that goes down from a cursor. The window lies after what it returns.
func (s session) windowStart(q query, cursor int64) (int64, error) {
	if q.indexed {
		return q.after, nil
	}
	starts, err := s.numbers("SELECT seq"+q.inState+" AND seq > ? AND seq <= ? ORDER BY seq DESC LIMIT 1 OFFSET ?", q.after, cursor, searchWindow)
	return append(starts, q.after)[0], err
}

// lastSeq returns the position of the state's newest event.
func (s session) lastSeq(q query) (int64, error) {
	last, err := s.numbers("SELECT seq"+q.inState+" AND seq <= ? ORDER BY seq DESC LIMIT 1", q.upTo)
	return append(last, 0)[0], err
}

func timeOf(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros).UTC()
}
