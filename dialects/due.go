package dialects

import (
	"context"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// shortestLine is the fewest events that Due lists of an unblocked key. Settling costs the same for one as for many.
	shortestLine = 16
	// queuePage is how many events one query reads to find the next queues. It then skips the rest of the last one.
	queuePage = 32

	ofKey = "aggregate_id = {bytes ?} AND {keytype} = {bytes ?}"
	// untilDue is in microseconds.
	untilDue = "{micros due_at} - {micros {now}}"
)

// hasInLine is the condition that the key of a parked event e has an event in some place.
func hasInLine(place string) string {
	return "(SELECT 1 FROM {parked} p WHERE p.aggregate_id = e.aggregate_id AND p.{keytype} = e.{keytype} AND p.place = " +
		place + " LIMIT 1) IS NOT NULL"
}

func waitOf(micros int64) time.Duration {
	return time.Duration(min(max(micros, 0), time.Hour.Microseconds())) * time.Microsecond
}

// Queues implements [relay.Store].
func (s *internals) Queues(ctx context.Context, leases []relay.Lease, after relay.Queue, limit int) (heads []relay.QueueHead, err error) {
	prefix := s.queuePrefix()
	err = s.read(ctx, largeRead, func(on session) error {
		for rows := queuePage; rows == queuePage && len(heads) < limit; {
			var (
				name   string
				micros int64
			)
			rows = 0
			err := on.each([]any{&name, &micros}, func() {
				rows++
				if queue := relay.Queue(name[len(prefix):]); queue != after {
					after = queue
					heads = append(heads, relay.QueueHead{Queue: after, Wait: waitOf(micros)})
				}
			}, "SELECT {queue}, "+untilDue+" FROM {parked} e {byqueue} WHERE {queue} > {bytes ?} AND {queue} < {bytes ?} AND due_at IS NOT NULL AND "+
				parkedInMask+" ORDER BY {queue}, due_at LIMIT ?", prefix+string(after), prefix+string(relay.AfterAllQueues), maskOf(leases), queuePage)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return heads, err
}

// Due implements [relay.Store].
func (s *internals) Due(ctx context.Context, scans []relay.DueScan, known map[relay.Identity]bool) (lists []relay.DueList, err error) {
	err = s.read(ctx, largeRead, func(on session) error {
		for _, scan := range scans {
			list, err := on.due(scan, known)
			if err != nil {
				return err
			}
			lists = append(lists, list)
		}
		return nil
	})
	return lists, err
}

func (s session) due(scan relay.DueScan, known map[relay.Identity]bool) (list relay.DueList, err error) {
	var (
		heads        []relay.Ref
		row          = refRow{parked: true}
		micros       int64
		key          outbox.Key
		hasFollowers bool
		keys         []outbox.Key
		lineOf       = map[int64]int{}
	)
	template, columns := "SELECT "+parkedRefColumns+", "+untilDue, row.columns(&micros)
	if scan.Followers > 0 {
		template += ", {keytype}, aggregate_id, place = " + first + " AND state = 'held' AND " + hasInLine(behind)
		columns = append(columns, &key.Type, &key.ID, &hasFollowers)
	}
	err = s.each(columns, func() {
		head := row.ref(s.dialect)
		switch {
		case list.More, known[head.Identity()]:
		case micros > 0, len(heads) == scan.Limit, len(keys) > 0 && len(keys)*shortestLine >= scan.Followers:
			list.More, list.Wait = true, waitOf(micros)
		default:
			heads = append(heads, head)
			if hasFollowers {
				lineOf[head.Seq], keys = len(keys), append(keys, key)
			}
		}
	}, template+" FROM {parked} e {byqueue} WHERE {queue} = {bytes ?} AND due_at IS NOT NULL AND "+parkedInMask+" ORDER BY due_at LIMIT ?",
		s.queuePrefix()+string(scan.Queue), maskOf(scan.Leases), scan.Limit+scan.Known+1) // One more shows whether there are more.
	if err != nil || len(keys) == 0 {
		list.Refs = heads
		return list, err
	}
	lines, err := s.lines(keys, max(shortestLine, scan.Followers/len(keys)))
	for _, head := range heads {
		list.Refs = append(list.Refs, head)
		if i, ok := lineOf[head.Seq]; ok {
			list.Refs = append(list.Refs, followers(lines[i])...)
		}
	}
	return list, err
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
