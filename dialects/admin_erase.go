package dialects

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// An event can move to another table while one is erased, so Erase goes over all again until it finds none.
	erasePasses = 5
	// erasePause is the time in which a forwarder hears of it, and drops what it has read.
	erasePause = time.Second
)

// Erase implements [outbox.Admin].
func (s *Store) Erase(ctx context.Context, key outbox.Key) (total int, _ error) {
	if key == (outbox.Key{}) {
		return 0, fmt.Errorf("%w: name the aggregate to erase", outbox.ErrInvalidFilter)
	}
	key = s.storedKey(key)
	if err := s.checkSearchable(key.Type, key.ID); err != nil {
		return 0, err
	}
	for range erasePasses {
		erased, err := s.eraseOnce(ctx, key)
		total += erased
		if err != nil {
			return total, fmt.Errorf("outbox: erase: %w", err)
		}
		if erased == 0 {
			return total, nil
		}
		survey, err := s.internal.Survey(ctx)
		mayHaveRead := err != nil || len(survey.Forwarders) > 0
		if mayHaveRead && !pace.Sleep(ctx, erasePause) {
			return total, fmt.Errorf("outbox: erase: %w", ctx.Err())
		}
	}
	return total, errors.New("outbox: erase: the aggregate keeps getting new events; stop its writes, and erase again")
}

// eraseOnce follows the way that events go.
func (s *Store) eraseOnce(ctx context.Context, key outbox.Key) (erased int, err error) {
	const isKey = "aggregate_id = {bytes ?} AND aggregate_type = {bytes ?}"
	pending := query{table: "{events}", inState: " FROM {events} e {where} 1 = 1", after: math.MinInt64, upTo: math.MaxInt64}
	pending.match(isKey, key.ID, key.Type)
	selected, err := s.selectIn(ctx, pending, math.MaxInt)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(selected, bulkBatch) {
		n, err := s.changeBatch(ctx, []query{pending}, batch, action{discards: true, statements: map[string]string{"{events}": "{delete {events}} WHERE seq ?"}})
		erased += n
		if err != nil {
			return erased, err
		}
	}
	// A key's parked events go in one transaction, so that none is left to wait for nothing.
	var others int
	err = s.transact(ctx, func(tx session) error {
		if err := tx.announceDiscard(); err != nil {
			return err
		}
		for _, table := range []string{"{parked}", "{delivered}"} {
			n, err := tx.deleteWhere(table, isKey, key.ID, key.Type)
			others += n
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return erased, err
	}
	return erased + others, nil
}
