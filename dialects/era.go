package dialects

import (
	"slices"
	"strings"
)

// An event keeps its position when it moves to another table. But once the sequence has been set back, as
// by a TRUNCATE or an upgrade through logical replication, that position can be taken there, or lie ahead of
// older events of its key. The table then begins a new era: all that arrives is shifted above all that it holds.
const eraLength = 1 << 44

func eraOf(seq int64) int64 { return max(seq, 0) / eraLength }

// destination is a table that events move to.
type destination struct {
	table string
	// conflicts are conditions on an arriving event e. Each takes the shift as its parameter.
	conflicts []string
}

var (
	deliveredTable = destination{"{delivered}", []string{"(SELECT 1 FROM {delivered} t WHERE t.seq = e.seq + ?) IS NOT NULL"}}
	parkedTable    = destination{"{parked}", []string{
		"(SELECT 1 FROM {parked} t WHERE t.seq = e.seq + ?) IS NOT NULL",
		// A late commit has a low position too, but it was stored no later than those above it.
		endOfLineIsOlder(first), endOfLineIsOlder(behind),
	}}
)

func endOfLineIsOlder(place string) string {
	return `(SELECT t.created_at FROM {parked} t {bykey} WHERE t.aggregate_id = {bytes e.aggregate_id} AND t.{keytype} = {bytes e.{keytype}}
		AND t.place = ` + place + ` AND t.seq > e.seq + ? ORDER BY t.seq DESC LIMIT 1) < e.created_at`
}

// shiftInto returns what to add to the positions of groups, of which the first has the lowest.
// That is zero until a position is in conflict, which begins a new era.
func (s session) shiftInto(to destination, groups ...*group) (int64, error) {
	if len(groups) == 0 {
		return 0, nil
	}
	last, err := s.numbers("SELECT seq FROM " + to.table + " ORDER BY seq DESC LIMIT 1")
	if err != nil || len(last) == 0 {
		return 0, err
	}
	shift := max(0, eraOf(last[0])-groups[0].era) * eraLength
	template := "(" + strings.Join(to.conflicts, " OR ") + ") LIMIT 1"
	for _, g := range groups {
		// Only positions up to the table's last can be in conflict.
		n, _ := slices.BinarySearch(g.seqs, last[0]-shift+1)
		if n == 0 {
			continue
		}
		args := append([]any{g.seqs[:n], g.names()}, slices.Repeat([]any{shift}, len(to.conflicts))...)
		found, err := s.numbers("SELECT 1 FROM "+g.table()+" e WHERE "+isNamed+" AND "+template, args...)
		if err != nil || len(found) > 0 {
			return shift + eraLength, err
		}
	}
	return shift, nil
}
