package dialects

import (
	"maps"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

const keysPerQuery = 100

// keysToPromote returns the keys that the outcomes may leave with waiting events and none ahead of them. It runs once the
// new events are parked, and before the parked ones change. It asks about all keys at once, as few need a query of their own.
func (s session) keysToPromote(outcomes []relay.Outcome, parkShift int64) (keys []outbox.Key, _ error) {
	leaving, waiting := map[outbox.Key]int64{}, map[outbox.Key]int64{} // one position for each key
	for i := range outcomes {
		switch outcome := &outcomes[i]; {
		case outcome.Key == outbox.Key{}:
		case outcome.Parked && outcome.Verdict != relay.Hold:
			leaving[outcome.Key] = outcome.Seq
		case outcome.Verdict == relay.Wait:
			waiting[outcome.Key] = outcome.Seq + parkShift
		}
	}
	// A key is left out only if its event is found, and shows that there is no need.
	for needless, positions := range map[string]map[outbox.Key]int64{"NOT (" + hasInLine(behind) + ")": leaving, hasInLine(first): waiting} {
		spared := map[int64]bool{}
		for seqs := range slices.Chunk(sqldialect.Set(slices.Collect(maps.Values(positions))), s.dialect.MaxSet) {
			found, err := s.numbers("SELECT seq FROM {parked} e WHERE seq ? AND "+needless, seqs)
			if err != nil {
				return nil, err
			}
			for _, seq := range found {
				spared[seq] = true
			}
		}
		for key, seq := range positions {
			if !spared[seq] {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

// promote puts the oldest waiting event first, and makes it due, in each key that has no first.
func (s session) promote(keys []outbox.Key) error {
	const leader = `SELECT seq FROM (SELECT seq, place FROM {parked} WHERE ` + ofKey + ` AND place < ` + apart +
		` ORDER BY place, seq LIMIT 1) leader WHERE place = ` + behind
	for chunk := range slices.Chunk(keys, keysPerQuery) {
		var args []any
		for _, key := range chunk {
			args = append(args, key.ID, key.Type)
		}
		seqs, err := s.numbers(leader+strings.Repeat(" UNION ALL "+leader, len(chunk)-1), args...)
		if err != nil {
			return err
		}
		_, err = s.changeEach(seqs, `{update {parked}} SET place = `+first+`, due_at = {epoch},
			state = CASE WHEN state = 'waiting' THEN 'held' ELSE state END WHERE seq ?`)
		if err != nil {
			return err
		}
	}
	return nil
}
