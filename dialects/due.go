package dialects

import (
	"context"
	"strings"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// shortestLine is the fewest events that Due lists of a released key. Settling costs the same for one as for many.
const shortestLine = 16

const ofKey = "aggregate_id = {bytes ?} AND aggregate_type = {bytes ?}"

// Due implements [outbox.Store].
func (s *Store) Due(ctx context.Context, scan outbox.DueScan) (refs []outbox.Ref, next time.Duration, err error) {
	mask := fenceOf(scan.Leases).mask
	err = s.read(ctx, largeRead, func(on session) error {
		// This comes first, so that an event that falls due between the two queries is in one of them.
		until, err := on.numbers("SELECT {micros due_at} - {micros {now}} FROM {parked} WHERE due_at > {now} AND "+inMask+
			" ORDER BY due_at LIMIT 1", mask)
		if err != nil {
			return err
		}
		if len(until) > 0 {
			next = time.Duration(min(max(until[0], 1), time.Hour.Microseconds())) * time.Microsecond
		}
		refs, err = on.due(mask, scan)
		return err
	})
	return refs, next, err
}

func (s session) due(mask int64, scan outbox.DueScan) (refs []outbox.Ref, err error) {
	var (
		heads    []outbox.Ref
		head     = outbox.Ref{Parked: true}
		key      outbox.Key
		released bool // it has not failed since it came first, so those behind it are likely to follow
		keys     []outbox.Key
		lineOf   = map[int64]int{}
	)
	err = s.each([]any{&head.Seq, &head.Hash, &head.Size, &key.Type, &key.ID, &released}, func() {
		if scan.Except[head.Seq] {
			return
		}
		if heads = append(heads, s.placed(head)); released && scan.Followers && len(keys)*shortestLine < scan.Limit {
			lineOf[head.Seq], keys = len(keys), append(keys, key)
		}
	}, `SELECT seq, key_hash, size, aggregate_type, aggregate_id, place = `+first+` AND attempts = 0 AND state = 'held'
		FROM {parked} WHERE due_at <= {now} AND `+inMask+` ORDER BY due_at LIMIT ?`, mask, scan.Limit+len(scan.Except))
	if err != nil || len(keys) == 0 {
		return heads, err
	}
	lines, err := s.lines(keys, max(shortestLine, 1+(scan.Limit-len(heads))/len(keys)))
	for _, head := range heads {
		refs = append(refs, head)
		if i, ok := lineOf[head.Seq]; ok {
			refs = append(refs, followers(lines[i])...)
		}
	}
	return refs[:min(len(refs), scan.Limit)], err
}

// followers returns those that wait in a line, unless they wait for two: an event that
// arrives late with a low position can come first while another is about to fail.
func followers(line []outbox.Ref) []outbox.Ref {
	if len(line) < 2 || !line[1].Behind {
		return nil
	}
	return line[1:]
}

// lines returns the start of each key's line: what holds the key, and then what waits.
func (s session) lines(keys []outbox.Key, each int) ([][]outbox.Ref, error) {
	const line = `SELECT CAST(? AS {bigint}), place = ` + behind + `, seq, key_hash, size FROM (
		SELECT place, seq, key_hash, size FROM {parked} WHERE ` + ofKey + ` AND place < ` + apart + ` ORDER BY place, seq LIMIT ?) line`
	lines, ref, i := make([][]outbox.Ref, len(keys)), outbox.Ref{Parked: true}, 0
	for start := 0; start < len(keys); start += keysPerQuery {
		var args []any
		chunk := keys[start:min(start+keysPerQuery, len(keys))]
		for n, key := range chunk {
			args = append(args, start+n, key.ID, key.Type, each)
		}
		err := s.each([]any{&i, &ref.Behind, &ref.Seq, &ref.Hash, &ref.Size}, func() { lines[i] = append(lines[i], s.placed(ref)) },
			line+strings.Repeat(" UNION ALL "+line, len(chunk)-1)+" ORDER BY 2, 3", args...)
		if err != nil {
			return lines, err
		}
	}
	return lines, nil
}
