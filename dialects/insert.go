package dialects

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// One INSERT stays well within every database's limits on parameters and packets.
const (
	rowsPerInsert  = 200
	bytesPerInsert = 4 << 20
)

// newRow is a valid message with every default filled in.
type newRow struct {
	outbox.Message
	metadata string // as JSON, or empty
	// These are empty in the outbox.
	group, keyType string
}

func newRowOf(m outbox.Message) newRow {
	row := newRow{Message: m}
	if len(m.Metadata) > 0 {
		encoded, _ := json.Marshal(m.Metadata) // Strings always marshal.
		row.metadata = string(encoded)
	}
	return row
}

func (r newRow) inGroup() bool { return r.group != "" }

func rowsThatFit(rows []newRow) int {
	size := 0
	for n, row := range rows {
		size += len(row.Payload) + len(row.metadata)
		if n == rowsPerInsert || n > 0 && size > bytesPerInsert {
			return n
		}
	}
	return len(rows)
}

// insertColumn is a column that an INSERT may set.
type insertColumn struct {
	name, parameter string
	// wanted, if not nil, reports that the column's default will not do for a row.
	wanted func(newRow) bool
	value  func(newRow) any
}

var insertColumns = []insertColumn{
	{"id", "?", nil, func(r newRow) any { return r.ID }},
	{"aggregate_type", "{bytes ?}", nil, func(r newRow) any { return r.Key.Type }},
	{"aggregate_id", "{bytes ?}", nil, func(r newRow) any { return r.Key.ID }},
	{"event_type", "{bytes ?}", nil, func(r newRow) any { return r.EventType }},
	{"topic", "{bytes ?}", nil, func(r newRow) any { return r.Topic }},
	{"occurred_at", "{at ?}", nil, func(r newRow) any { return r.OccurredAt.UnixMicro() }},
	{"payload", "?", nil, func(r newRow) any { return r.Payload }},
	{"content_type", "{bytes ?}", func(r newRow) bool { return r.ContentType != outbox.ContentTypeJSON }, func(r newRow) any { return r.ContentType }},
	{"unordered", "?", func(r newRow) bool { return r.Unordered }, func(r newRow) any { return r.Unordered }},
	{"deliver_at", "{after ?}", func(r newRow) bool { return r.Delay > 0 }, func(r newRow) any { return nullUnless(r.Delay > 0, r.Delay.Microseconds()) }},
	{"metadata", "{bytes ?}", func(r newRow) bool { return r.metadata != "" }, func(r newRow) any { return nullUnless(r.metadata != "", r.metadata) }},
	{"consumer_group", "{bytes ?}", newRow.inGroup, func(r newRow) any { return r.group }},
	{"key_type", "{bytes ?}", newRow.inGroup, func(r newRow) any { return r.keyType }},
}

func nullUnless(present bool, value any) any {
	if !present {
		return nil
	}
	return value
}

// insertOf returns the template and the parameters for rows. It leaves out the columns that no row wants.
func insertOf(rows []newRow) (template string, args []any) {
	const room = 16 // A constant keeps these off the heap.
	columns, names, parameters := make([]insertColumn, 0, room), make([]string, 0, room), make([]string, 0, room)
	for _, column := range insertColumns {
		if column.wanted == nil || slices.ContainsFunc(rows, column.wanted) {
			columns, names, parameters = append(columns, column), append(names, column.name), append(parameters, column.parameter)
		}
	}
	args = make([]any, 0, len(rows)*len(columns))
	for _, row := range rows {
		for _, column := range columns {
			args = append(args, column.value(row))
		}
	}
	values := "(" + strings.Join(parameters, ", ") + ")"
	return "INSERT INTO {events} (" + strings.Join(names, ", ") + ") VALUES " + listOf(values, len(rows)), args
}

func (s session) insert(rows []newRow) error {
	template, args := insertOf(rows)
	return s.exec(template, args...)
}

// insertAndDelete leaves the rows in the log alone. It deletes by position, which locks no other row.
func (s session) insertAndDelete(rows []newRow) error {
	seqs, err := s.insertForPositions(rows)
	if err == nil {
		_, err = s.changeEach(seqs, "{delete {events}} WHERE seq ?")
	}
	return err
}

func (s session) insertForPositions(rows []newRow) (seqs sqldialect.Set, err error) {
	if s.dialect.Returning {
		template, args := insertOf(rows)
		return s.numbers(template+" RETURNING seq", args...)
	}
	for row := range slices.Chunk(rows, 1) {
		template, args := insertOf(row)
		result, err := s.result(template, args...)
		if err != nil {
			return nil, err
		}
		seq, err := result.LastInsertId()
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, seq)
	}
	return seqs, nil
}
