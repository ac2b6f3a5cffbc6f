package dialects

import (
	"context"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

const liveForwarders = "SELECT id FROM {forwarders} WHERE expires_at > {now}"

// Heartbeat implements [outbox.Store].
func (s *Store) Heartbeat(ctx context.Context, forwarder string, lease time.Duration) error {
	if lease == 0 {
		return s.pool(ctx).exec("DELETE FROM {forwarders} WHERE id = {bytes ?}", forwarder)
	}
	return s.pool(ctx).exec("INSERT INTO {forwarders} (id, expires_at) VALUES ({bytes ?}, {after ?}) {renew}",
		forwarder, lease.Microseconds())
}

// Survey implements [outbox.Store].
func (s *Store) Survey(ctx context.Context) (outbox.Survey, error) {
	const forwarderRow, dueRow = -1, -2
	var (
		survey = outbox.Survey{Partitions: make([]outbox.Partition, s.dialect.Partitions)}
		row    outbox.Partition
	)
	err := s.pool(ctx).each([]any{&row.Partition, &row.Token, &row.Owner}, func() {
		switch row.Partition {
		case forwarderRow:
			survey.Forwarders = append(survey.Forwarders, row.Owner)
		case dueRow:
			survey.Due = true
		default:
			survey.Partitions[row.Partition] = row
		}
	}, `SELECT id, token, owner FROM {partitions}
		UNION ALL SELECT -1, 0, id FROM (`+liveForwarders+`) live
		UNION ALL SELECT -2, 0, '' FROM (SELECT MIN(due_at) AS due_at FROM {parked} WHERE due_at IS NOT NULL) first_due
			WHERE due_at < {after 1000000}`)
	slices.Sort(survey.Forwarders)
	for i, partition := range survey.Partitions {
		if !slices.Contains(survey.Forwarders, partition.Owner) {
			survey.Partitions[i].Owner = ""
		}
	}
	return survey, err
}

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, forwarder string, n int) error {
	err := s.transact(ctx, func(tx session) error {
		free, err := tx.numbers("SELECT id FROM {partitions} WHERE owner NOT IN ("+liveForwarders+") ORDER BY id LIMIT ? {claim}", n)
		if err == nil {
			_, err = tx.changeEach(free, "{update {partitions}} SET owner = {bytes ?}, token = token + 1 WHERE id ?", forwarder)
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.pool(ctx).exec("DELETE FROM {forwarders} WHERE expires_at < {after ?}", -time.Hour.Microseconds())
}

// Release implements [outbox.Store].
func (s *Store) Release(ctx context.Context, leases []outbox.Lease) error {
	byToken := map[int64]sqldialect.Set{}
	for _, lease := range leases {
		byToken[lease.Token] = append(byToken[lease.Token], int64(lease.Partition))
	}
	return s.transact(ctx, func(tx session) error {
		for token, ids := range byToken {
			if err := tx.exec("{update {partitions}} SET owner = '', token = token + 1 WHERE token = ? AND id ?", token, ids); err != nil {
				return err
			}
		}
		return nil
	})
}

// fence is a set of leases, as SQL sees it. Tokens only rise, so their sum is unchanged only if each is.
type fence struct {
	ids    sqldialect.Set
	mask   int64
	tokens int64
}

// Conditions on a fence's fields.
const (
	pendingInMask = "(CAST(? AS {bigint}) >> {partition {hash}}) & 1 <> 0"
	inMask        = "(CAST(? AS {bigint}) >> {partition key_hash}) & 1 <> 0"
	fenceHeld     = "(SELECT SUM(token) FROM {partitions} WHERE (CAST(? AS {bigint}) >> id) & 1 <> 0) = CAST(? AS {bigint})"
)

func fenceOf(leases []outbox.Lease) (f fence) {
	for _, lease := range leases {
		f.ids = append(f.ids, int64(lease.Partition))
		f.mask |= 1 << lease.Partition
		f.tokens += lease.Token
	}
	return f
}

// holdFence keeps the leases from changing hands until the transaction ends.
func (s session) holdFence(f fence) error {
	tokens, err := s.numbers("SELECT token FROM {partitions} WHERE id ? ORDER BY id {share}", f.ids)
	sum := int64(0)
	for _, token := range tokens {
		sum += token
	}
	if err == nil && sum != f.tokens {
		return outbox.ErrLeaseLost
	}
	return err
}
