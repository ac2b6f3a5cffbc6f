package dialects

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"

	"github.com/gormbox/gormbox/internal/cause"
	"github.com/gormbox/gormbox/outbox"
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
	messages = slices.Clone(messages)
	if err := s.internal.Prepare(ctx, messages); err != nil {
		return err
	}
	return s.internal.InsertPrepared(ctx, tx, messages)
}

// Prepare implements [storeaccess.Internals].
func (s *internals) Prepare(ctx context.Context, messages []outbox.Message) error {
	ambient := s.ambientMetadata(ctx)
	for i := range messages {
		if err := s.prepare(ctx, &messages[i], ambient); err != nil {
			return err
		}
	}
	return nil
}

// InsertPrepared implements [storeaccess.Internals].
func (s *internals) InsertPrepared(ctx context.Context, tx Executor, messages []outbox.Message) error {
	rows := make([]newRow, len(messages))
	for i, m := range messages {
		rows[i] = newRowOf(m)
	}
	s.Locate(ctx)
	insert := session.insert
	if s.config.CDC {
		insert = session.insertAndDelete
	}
	for len(rows) > 0 {
		n := rowsThatFit(rows)
		if err := insert(session{s.Store, ctx, tx}, rows[:n]); err != nil {
			return fmt.Errorf("outbox: store events: %w", err)
		}
		rows = rows[n:]
	}
	return nil
}

// ambientMetadata returns the entries that every event of a write gets.
func (s *Store) ambientMetadata(ctx context.Context) map[string]string {
	ambient := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, ambient)
	if s.config.Metadata != nil {
		maps.Copy(ambient, s.config.Metadata(ctx))
	}
	if from, ok := cause.Of(ctx); ok {
		ambient[outbox.MetadataCorrelationID] = cmp.Or(ambient[outbox.MetadataCorrelationID], from.CorrelationID)
		ambient[outbox.MetadataCausationID] = cmp.Or(ambient[outbox.MetadataCausationID], from.ID)
	}
	return ambient
}

// prepare checks a message, and fills in its defaults.
func (s *Store) prepare(ctx context.Context, m *outbox.Message, ambient map[string]string) error {
	if s.config.Key != nil && m.Key != (outbox.Key{}) {
		m.Key = s.config.Key(ctx, m.Key)
		if m.Key == (outbox.Key{}) {
			return fmt.Errorf("%w %q: Config.Key returned no key for it", outbox.ErrInvalidEvent, m.EventType)
		}
	}
	if len(ambient) > 0 {
		own := m.Metadata
		m.Metadata = maps.Clone(ambient)
		maps.Copy(m.Metadata, own)
	}
	if m.Topic == "" && s.config.Topic != nil {
		m.Topic = s.config.Topic(m)
	}
	if err := validate(m, s.config.Limits); err != nil {
		return err
	}
	if m.Delay > 0 && s.config.CDC {
		return fmt.Errorf("%w %q: it has a delay, which Debezium cannot honour; drop the delay, or unset CDC", outbox.ErrInvalidEvent, m.EventType)
	}
	if m.ID == "" {
		m.ID = uuid.Must(uuid.NewV7()).String()
	} else if id, err := uuid.Parse(m.ID); err != nil {
		return fmt.Errorf("%w %q: its ID is not a UUID: %w", outbox.ErrInvalidEvent, m.EventType, err)
	} else if len(m.ID) != 36 || strings.ToLower(m.ID) != m.ID {
		m.ID = id.String()
	}
	if m.OccurredAt.IsZero() {
		m.OccurredAt = time.Now()
	}
	if m.Payload == nil {
		m.Payload = []byte{}
	}
	m.Topic, m.ContentType = m.TopicOrDefault(), cmp.Or(m.ContentType, outbox.ContentTypeJSON)
	return nil
}

// Reopen implements [storeaccess.Internals].
func (s *internals) Reopen(ctx context.Context, tx Executor) bool {
	return s.dialect.Reopen != nil && s.dialect.Reopen(func(statement string) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	})
}
