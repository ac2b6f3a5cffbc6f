package dialects

import (
	"context"
	"fmt"
)

// RemoveGroup implements [outbox.Store]. The IDs that the group remembers stay until they expire.
func (s *Store) RemoveGroup(ctx context.Context, name string) (removed int, _ error) {
	if _, err := s.Group(ctx, name); err != nil {
		return 0, err
	}
	group := s.ofGroup(name)
	survey, err := group.internal.Survey(ctx)
	if err != nil {
		return 0, err
	}
	if len(survey.Forwarders) > 0 {
		return 0, fmt.Errorf("outbox: the group %s has consumers that run; stop them first: %q", name, survey.Forwarders)
	}
	s.announced.withdraw(name)
	if err := group.pool(ctx).exec("DELETE FROM {group_subscriptions} {where} 1 = 1"); err != nil {
		return 0, err
	}
	for _, table := range []string{"{events}", "{parked}", "{delivered}"} {
		for n := bulkBatch; n == bulkBatch; removed += n {
			err := group.transact(ctx, func(tx session) (err error) {
				n, err = tx.deleteWhere(table, "1 = 1 LIMIT ?", bulkBatch)
				return err
			})
			if err != nil {
				return removed, err
			}
		}
	}
	return removed, group.pool(ctx).exec("DELETE FROM {partitions} {where} 1 = 1")
}
