package dialects

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// One INSERT stays well within every database's limits on parameters and packets.
const (
	rowsPerInsert  = 200
	bytesPerInsert = 4 << 20
)

const (
	insertHead = `INSERT INTO {events} (id, aggregate_type, aggregate_id, event_type, topic, content_type, ` +
		`occurred_at, deliver_at, unordered, metadata, payload) VALUES `
	insertRow = `(?, {bytes ?}, {bytes ?}, {bytes ?}, {bytes ?}, {bytes ?}, {at ?}, {after ?}, ?, {bytes ?}, ?)`
	insertOne = insertHead + insertRow
	// valuesPerRow counts the parameters of insertRow.
	valuesPerRow = 11
)

// Append stores an event in tx, for code that does not use GORM. To keep a key's
// events in order, write or lock the aggregate's row in tx first.
func (s *Store) Append(ctx context.Context, tx *sql.Tx, event outbox.Event, options ...outbox.Option) error {
	message, err := outbox.NewMessage(event, options...)
	if err != nil {
		return err
	}
	return s.Insert(ctx, tx, message)
}

// Insert stores encoded events in tx, in order. It stores none if one is invalid. After any other error, roll tx back.
func (s *Store) Insert(ctx context.Context, tx Executor, messages ...outbox.Message) error {
	ambient := s.ambientMetadata(ctx)
	values := make([]any, 0, len(messages)*valuesPerRow)
	for _, message := range messages {
		var err error
		if values, err = s.appendValues(values, message, ambient); err != nil {
			return err
		}
	}
	insert := session.insert
	if s.config.CDC {
		insert = session.insertAndDelete
	}
	for len(messages) > 0 {
		rows, size := 0, 0
		for rows < min(len(messages), rowsPerInsert) {
			metadata, _ := values[rows*valuesPerRow+9].(string)
			if size += len(messages[rows].Payload) + len(metadata); size > bytesPerInsert && rows > 0 {
				break
			}
			rows++
		}
		if err := insert(session{s, ctx, tx}, values[:rows*valuesPerRow]); err != nil {
			return fmt.Errorf("outbox: store events: %w", err)
		}
		messages, values = messages[rows:], values[rows*valuesPerRow:]
	}
	return nil
}

func insertTemplate(values []any) string {
	if len(values) == valuesPerRow {
		return insertOne
	}
	return insertOne + strings.Repeat(", "+insertRow, len(values)/valuesPerRow-1)
}

func (s session) insert(values []any) error { return s.exec(insertTemplate(values), values...) }

// insertAndDelete leaves the rows in the log alone. It deletes by position, which locks no other row.
func (s session) insertAndDelete(values []any) (err error) {
	var seqs sqldialect.Set
	if s.dialect.Returning {
		seqs, err = s.numbers(insertTemplate(values)+" RETURNING seq", values...)
	} else {
		seqs, err = s.insertOneByOne(values)
	}
	if err == nil {
		_, err = s.changeEach(seqs, "{delete {events}} WHERE seq ?")
	}
	return err
}

func (s session) insertOneByOne(values []any) (seqs sqldialect.Set, err error) {
	for row := range slices.Chunk(values, valuesPerRow) {
		result, err := s.result(insertOne, row...)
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

// ambientMetadata returns the entries that every event of a write gets.
func (s *Store) ambientMetadata(ctx context.Context) map[string]string {
	ambient := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, ambient)
	if s.config.Metadata != nil {
		maps.Copy(ambient, s.config.Metadata(ctx))
	}
	return ambient
}

// appendValues fills in a message's defaults and appends the parameters of its row.
func (s *Store) appendValues(values []any, m outbox.Message, ambient map[string]string) ([]any, error) {
	if len(ambient) > 0 {
		own := m.Metadata
		m.Metadata = maps.Clone(ambient)
		maps.Copy(m.Metadata, own)
	}
	if m.Topic == "" && s.config.Topic != nil {
		m.Topic = s.config.Topic(&m)
	}
	if err := m.Validate(s.config.Limits); err != nil {
		return nil, err
	}
	if m.Delay > 0 && s.config.CDC {
		return nil, fmt.Errorf("%w %q: it has a delay, which Debezium cannot honour; drop the delay, or unset CDC", outbox.ErrInvalidEvent, m.EventType)
	}
	if m.ID == "" {
		m.ID = uuid.Must(uuid.NewV7()).String()
	} else if id, err := uuid.Parse(m.ID); err != nil {
		return nil, fmt.Errorf("%w %q: its ID is not a UUID: %w", outbox.ErrInvalidEvent, m.EventType, err)
	} else if len(m.ID) != 36 || strings.ToLower(m.ID) != m.ID {
		m.ID = id.String()
	}
	if m.OccurredAt.IsZero() {
		m.OccurredAt = time.Now()
	}
	if m.Payload == nil {
		m.Payload = []byte{}
	}
	var delay, metadata any // NULL
	if m.Delay > 0 {
		delay = m.Delay.Microseconds()
	}
	if len(m.Metadata) > 0 {
		encoded, _ := json.Marshal(m.Metadata) // Strings always marshal.
		metadata = string(encoded)
	}
	return append(values, m.ID, m.Key.Type, m.Key.ID, m.EventType, m.TopicOrDefault(), cmp.Or(m.ContentType, outbox.ContentTypeJSON),
		m.OccurredAt.UnixMicro(), delay, m.Unordered, metadata, m.Payload), nil
}
