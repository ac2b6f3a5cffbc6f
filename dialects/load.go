package dialects

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// messageColumns are those of [row], in every table of events. The usual topic and content type travel as NULL, which costs less.
const messageColumns = `seq, {id id}, {bytes aggregate_type}, {bytes aggregate_id}, {bytes event_type},
	NULLIF({bytes topic}, {bytes aggregate_type}), NULLIF({bytes content_type}, '` + outbox.ContentTypeJSON + `'), {micros occurred_at}, {bytes metadata}`

// A row's flags travel as one number, below the hash of its ID, since each column costs a conversion.
const (
	flagUnordered = 1 << iota
	flagReplayed
	flagBlocked
	flagEarly
	flagDiscard
	flagMisdated
	flagBits = iota
)

// flagIf adds a flag to a row's number.
func flagIf(flag int, condition string) string {
	return " + CASE WHEN " + condition + " THEN " + strconv.Itoa(flag) + " ELSE 0 END"
}

// maxPayload is the most that is read of one event. A plain INSERT can store more than a connection carries.
const maxPayload = 256 << 20

var (
	readColumns = messageColumns + ", CASE WHEN {size} <= " + strconv.Itoa(maxPayload) + " THEN payload END, ({idhash} << " + strconv.Itoa(flagBits) + ")" + flagIf(flagReplayed, "replayed")
	loadPending = "SELECT " + readColumns + flagIf(flagUnordered, isUnordered) + flagIf(flagBlocked, isBlocked) +
		flagIf(flagEarly, "deliver_at > {now}") + flagIf(flagMisdated, "{misdated}") + " FROM {events} e WHERE " + fenceHeld
	loadParked = "SELECT " + readColumns + flagIf(flagUnordered, "place = "+apart) + flagIf(flagDiscard, "state = 'discarded'") +
		", attempts, strikes FROM {parked} WHERE " + fenceHeld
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
	switch {
	case m.EventType == "":
		return m, errors.New("the stored event has no event_type")
	case m.ID == "":
		return m, errors.New("the stored event has no id")
	case r.occurredAt == sqldialect.Earliest, r.occurredAt == sqldialect.Latest:
		return m, errors.New("the stored occurred_at is not a time between the years 1 and 9999")
	}
	if len(r.metadata) > 0 {
		var metadata map[string]string
		if json.Unmarshal(r.metadata, &metadata) != nil {
			return m, errUnreadableMetadata
		}
		// These would take the place of the event's ID at the broker.
		delete(metadata, outbox.MetadataReplayID)
		delete(metadata, watermillID)
		m.Metadata = metadata
	}
	return m, nil
}

// Load implements [relay.Store].
func (s *internals) Load(ctx context.Context, leases []relay.Lease, refs []relay.Ref) ([]*relay.Record, error) {
	records := make([]*relay.Record, len(refs))
	err := s.read(ctx, len(refs), func(on session) error {
		if seqs := seqsOf(refs); isRange(seqs) {
			return on.load(leases, refs, records)
		}
		for at := 0; at < len(refs); at += s.dialect.MaxSet {
			end := min(at+s.dialect.MaxSet, len(refs))
			if err := on.load(leases, refs[at:end], records[at:end]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// load fills the record of each ref.
func (s session) load(leases []relay.Lease, refs []relay.Ref, records []*relay.Record) error {
	if len(refs) == 0 {
		return nil
	}
	var (
		r                        row
		flags, attempts, strikes int64
		topic                    string
	)
	template, columns := loadPending, r.columns(&r.Payload, &flags)
	if refs[0].Parked {
		template, columns = loadParked, append(columns, &attempts, &strikes)
	}
	seqs, args := seqsOf(refs), fenceOf(leases)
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
	err := s.each(columns, func() {
		i := indexOf(r.seq)
		if !s.hasStamp(refs[i].Stamp, r.ID, flags) {
			return
		}
		record := &relay.Record{Ref: refs[i], Attempts: int(attempts), CountedFailures: int(strikes)}
		records[i] = record
		record.Message, record.Unreadable = r.message()
		if record.Topic == topic { // The relay compares topics for each event, which is quick for the very same string.
			record.Topic = topic
		}
		topic = record.Topic
		if record.Size > maxPayload {
			record.Unreadable = fmt.Errorf("the stored event has %d bytes, over the limit of %d", record.Size, maxPayload)
		}
		if s.group != "" {
			record.KeyType = s.keyTypeOf(&record.Message)
		}
		record.Unordered = flags&flagUnordered != 0 || record.Key == outbox.Key{}
		record.Blocked, record.Early, record.Discard = flags&flagBlocked != 0, flags&flagEarly != 0, flags&flagDiscard != 0
		if flags&flagMisdated != 0 {
			record.Early = false
			record.Unreadable = fmt.Errorf("the stored deliver_at is implausible: it must be %s; a retry sends the event at once", s.dialect.DeliverAt)
		}
		if flags&flagReplayed != 0 {
			if record.Metadata == nil {
				record.Metadata = map[string]string{}
			}
			record.Metadata[outbox.MetadataReplayID] = record.ID + "-" + strconv.FormatInt(r.seq, 10)
		}
	}, template, args...)
	if err != nil || !slices.Contains(records, nil) {
		return err
	}
	return cmp.Or(s.checkFence(leases), relay.ErrGone)
}

// hasStamp reports whether a row, of which it gets the ID and the flags, has the stamp that was listed.
func (s *Store) hasStamp(listed int64, id string, flags int64) bool {
	if s.dialect.HashesIDs {
		return listed<<flagBits>>flagBits == flags>>flagBits
	}
	return listed == int64(stampOf(id))
}

func seqsOf(refs []relay.Ref) sqldialect.Set {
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
