package dialects

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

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
	if _, err := s.queriesOf(outbox.Filter{State: outbox.Pending, Key: key}); err != nil {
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
		if survey, err := s.internal.Survey(ctx); err != nil || len(survey.Forwarders) > 0 {
			time.Sleep(erasePause)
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
			seqs, err := tx.numbers("SELECT seq FROM "+table+" {where} "+isKey, key.ID, key.Type)
			if err != nil {
				return err
			}
			n, err := tx.changeEach(seqs, "{delete "+table+"} WHERE seq ?")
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

// RemoveGroup implements [outbox.Store]. The IDs that the group remembers stay until they expire.
func (s *Store) RemoveGroup(ctx context.Context, name string) (removed int, _ error) {
	admin, err := s.Group(ctx, name)
	if err != nil {
		return 0, err
	}
	status, err := admin.Status(ctx)
	if err != nil {
		return 0, err
	}
	if len(status.Forwarders) > 0 {
		return 0, fmt.Errorf("outbox: the group %s has consumers that run; stop them first: %q", name, status.Forwarders)
	}
	group := s.ofGroup(name)
	s.announced.withdraw(name)
	if err := group.pool(ctx).exec("DELETE FROM {group_subscriptions} {where} 1 = 1"); err != nil {
		return 0, err
	}
	for _, table := range []string{"{events}", "{parked}", "{delivered}"} {
		for n := bulkBatch; n == bulkBatch; removed += n {
			err := group.transact(ctx, func(tx session) error {
				seqs, err := tx.numbers("SELECT seq FROM "+table+" {where} 1 = 1 LIMIT ?", bulkBatch)
				if err == nil {
					n, err = tx.changeEach(seqs, "{delete "+table+"} WHERE seq ?")
				}
				return err
			})
			if err != nil {
				return removed, err
			}
		}
	}
	return removed, group.pool(ctx).exec("DELETE FROM {partitions} {where} 1 = 1")
}
