package dialects

import (
	"context"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// shortestLine is the fewest events that Due lists of an unblocked key. Settling costs the same for one as for many.
const shortestLine = 16

const ofKey = "aggregate_id = {bytes ?} AND aggregate_type = {bytes ?}"

// Due implements [relay.Store].
func (s *internals) Due(ctx context.Context, scan relay.DueScan) (refs []relay.Ref, next time.Duration, err error) {
	mask := maskOf(scan.Leases)
	err = s.read(ctx, largeRead, func(on session) error {
		// This comes first, so that an event that falls due between the two queries is in one of them.
		until, err := on.numbers("SELECT {micros due_at} - {micros {now}} FROM {parked} WHERE due_at > {now} AND "+parkedInMask+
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

func (s session) due(mask int64, scan relay.DueScan) (refs []relay.Ref, err error) {
	var (
		heads     []relay.Ref
		row       = refRow{parked: true}
		key       outbox.Key
		unblocked bool // it has not failed since it came first, so those behind it are likely to follow
		keys      []outbox.Key
		lineOf    = map[int64]int{}
	)
	err = s.each(row.columns(&key.Type, &key.ID, &unblocked), func() {
		head := row.ref(s.dialect)
		if scan.Except[head.Identity()] {
			return
		}
		heads = append(heads, head)
		if unblocked && scan.Followers && len(keys)*shortestLine < scan.Limit {
			lineOf[head.Seq], keys = len(keys), append(keys, key)
		}
	}, `SELECT `+parkedRefColumns+`, aggregate_type, aggregate_id, place = `+first+` AND attempts = 0 AND state = 'held'
		FROM {parked} WHERE due_at <= {now} AND `+parkedInMask+` ORDER BY due_at LIMIT ?`, mask, scan.Limit+len(scan.Except))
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

// followers returns the events behind a key's holder, or none if it has two holders: an event
// that commits late with a low position can come first while another is about to fail.
func followers(line []relay.Ref) []relay.Ref {
	if len(line) < 2 || !line[1].Behind {
		return nil
	}
	return line[1:]
}

// lines returns the start of each key's line: what holds the key, and then what waits.
func (s session) lines(keys []outbox.Key, each int) ([][]relay.Ref, error) {
	line := `SELECT ` + parkedRefColumns + `, CAST(? AS {bigint}), place = ` + behind + ` AS waits FROM (
		SELECT place, seq, id, key_hash, size FROM {parked} WHERE ` + ofKey + ` AND place < ` + apart + ` ORDER BY place, seq LIMIT ?) line`
	lines, row, i, waits := make([][]relay.Ref, len(keys)), refRow{parked: true}, 0, false
	for start := 0; start < len(keys); start += keysPerQuery {
		var args []any
		chunk := keys[start:min(start+keysPerQuery, len(keys))]
		for n, key := range chunk {
			args = append(args, start+n, key.ID, key.Type, each)
		}
		err := s.each(row.columns(&i, &waits), func() {
			ref := row.ref(s.dialect)
			ref.Behind = waits
			lines[i] = append(lines[i], ref)
		}, line+strings.Repeat(" UNION ALL "+line, len(chunk)-1)+" ORDER BY waits, seq", args...)
		if err != nil {
			return lines, err
		}
	}
	return lines, nil
}
