package dialects

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// messageColumns are those of [row], in every table of events. The usual topic and content type travel as NULL, which costs less.
const messageColumns = `seq, {id id}, {bytes aggregate_type}, {bytes aggregate_id}, {bytes event_type},
	NULLIF({bytes topic}, {bytes aggregate_type}), NULLIF({bytes content_type}, '` + outbox.ContentTypeJSON + `'), {micros occurred_at}, {bytes metadata}`

// A row's flags travel as one number, since each column costs a conversion.
const (
	flagUnordered = 1 << iota
	flagReplayed
	flagBlocked
	flagEarly
	flagDiscard
)

const (
	loadPending = `SELECT ` + messageColumns + `, payload, CASE WHEN ` + isUnordered + ` THEN 1 ELSE 0 END
		+ CASE WHEN replayed THEN 2 ELSE 0 END + CASE WHEN ` + isBlocked + ` THEN 4 ELSE 0 END
		+ CASE WHEN deliver_at > {now} THEN 8 ELSE 0 END FROM {events} e WHERE ` + fenceHeld
	loadParked = `SELECT ` + messageColumns + `, payload, CASE WHEN place = ` + apart + ` THEN 1 ELSE 0 END
		+ CASE WHEN replayed THEN 2 ELSE 0 END + CASE WHEN state = 'discarded' THEN 16 ELSE 0 END,
		attempts, strikes FROM {parked} WHERE ` + fenceHeld
)

// row receives the columns of a message.
type row struct {
	outbox.Message
	seq, occurredAt    int64
	metadata           []byte
	topic, contentType sql.NullString
}

func (r *row) columns(more ...any) []any {
	return append([]any{&r.seq, &r.ID, &r.Key.Type, &r.Key.ID, &r.EventType, &r.topic, &r.contentType, &r.occurredAt, &r.metadata}, more...)
}

// The decoder's own error would quote the row.
var errUnreadableMetadata = errors.New("the stored metadata is not a JSON object of strings")

func (r *row) message() (outbox.Message, error) {
	m := r.Message
	m.Topic, m.ContentType = r.topic.String, cmp.Or(r.contentType.String, outbox.ContentTypeJSON)
	m.Topic, m.OccurredAt = m.TopicOrDefault(), time.UnixMicro(r.occurredAt).UTC()
	if m.EventType == "" {
		return m, errors.New("the stored event has no event_type")
	}
	if len(r.metadata) > 0 {
		var metadata map[string]string
		if json.Unmarshal(r.metadata, &metadata) != nil {
			return m, errUnreadableMetadata
		}
		delete(metadata, outbox.MetadataReplayID)
		m.Metadata = metadata
	}
	return m, nil
}

// Load implements [outbox.Store].
func (s *Store) Load(ctx context.Context, leases []outbox.Lease, refs []outbox.Ref) ([]*outbox.Record, error) {
	records := make([]*outbox.Record, len(refs))
	err := s.read(ctx, len(refs), func(on session) error {
		if seqs := seqsOf(refs); isRange(seqs) {
			return on.load(fenceOf(leases), refs, records)
		}
		for at := 0; at < len(refs); at += s.dialect.MaxSet {
			end := min(at+s.dialect.MaxSet, len(refs))
			if err := on.load(fenceOf(leases), refs[at:end], records[at:end]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(records, func(record *outbox.Record) bool { return record == nil }), nil
}

// load fills each record whose ref it finds.
func (s session) load(f fence, refs []outbox.Ref, records []*outbox.Record) error {
	if len(refs) == 0 {
		return nil
	}
	var (
		r                        row
		flags, attempts, strikes int64
	)
	template, columns := loadPending, r.columns(&r.Payload, &flags)
	if refs[0].Parked {
		template, columns = loadParked, append(columns, &attempts, &strikes)
	}
	seqs, args := seqsOf(refs), []any{f.mask, f.tokens}
	indexOf := func(seq int64) int { return int(seq - seqs[0]) }
	if isRange(seqs) {
		template, args = template+" AND seq BETWEEN ? AND ?", append(args, seqs[0], seqs[len(seqs)-1])
	} else {
		template, args = template+" AND seq ?", append(args, seqs)
		indexes := make(map[int64]int, len(seqs))
		for i, seq := range seqs {
			indexes[seq] = i
		}
		indexOf = func(seq int64) int { return indexes[seq] }
	}
	return s.each(columns, func() {
		i := indexOf(r.seq)
		record := &outbox.Record{Ref: refs[i], Attempts: int(attempts), Strikes: int(strikes)}
		records[i] = record
		record.Message, record.Unreadable = r.message()
		record.Unordered = flags&flagUnordered != 0 || record.Key == outbox.Key{}
		record.Blocked, record.Early, record.Discard = flags&flagBlocked != 0, flags&flagEarly != 0, flags&flagDiscard != 0
		if flags&flagReplayed != 0 {
			if record.Metadata == nil {
				record.Metadata = map[string]string{}
			}
			record.Metadata[outbox.MetadataReplayID] = record.ID + "-" + strconv.FormatInt(r.seq, 10)
		}
	}, template, args...)
}

func seqsOf(refs []outbox.Ref) sqldialect.Set {
	seqs := make(sqldialect.Set, len(refs))
	for i, ref := range refs {
		seqs[i] = ref.Seq
	}
	return seqs
}

// isRange reports whether seqs counts up without a gap.
func isRange(seqs sqldialect.Set) bool {
	for i, seq := range seqs {
		if seq != seqs[0]+int64(i) {
			return false
		}
	}
	return true
}
