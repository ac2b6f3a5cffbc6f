package dialects

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
)

const (
	liveForwarders = "SELECT id FROM {forwarders} WHERE expires_at > {now}"
	isPartition    = "id >= 0 AND id < ?"
)

// Heartbeat implements [relay.Store].
func (s *internals) Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	if lease == 0 {
		return s.pool(ctx).exec("DELETE FROM {forwarders} WHERE id = {bytes ?}", forwarder)
	}
	return s.pool(ctx).exec("INSERT INTO {forwarders} ({groupcolumn}id, expires_at, cut_off) VALUES ({groupvalue}{bytes ?}, {after ?}, ?) {renew}",
		forwarder, lease.Microseconds(), cutOff)
}

// Survey implements [relay.Store].
func (s *internals) Survey(ctx context.Context) (relay.Survey, error) {
	const forwarderRow, dueRow, readOnlyRow, crashedRow, discardsRow = -1, -2, -3, -4, -5
	var (
		survey = relay.Survey{Partitions: make([]relay.Partition, s.dialect.Partitions)}
		id     int
		token  int64
		name   string
	)
	missing := s.dialect.Partitions
	err := s.pool(ctx).each([]any{&id, &token, &name}, func() {
		switch id {
		case forwarderRow:
			survey.Forwarders = append(survey.Forwarders, name)
			if token != 0 {
				survey.CutOff = append(survey.CutOff, name)
			}
		case crashedRow:
			survey.Crashed = append(survey.Crashed, name)
		case dueRow:
			survey.Due = true
		case discardsRow:
			survey.Discards = token
		case readOnlyRow:
			survey.ReadOnly = true
		default:
			survey.Partitions[id] = relay.Partition{Lease: leaseOf(id, token), Owner: name}
			missing--
		}
	}, `SELECT id, token, owner FROM {partitions} {where} `+isPartition+`
		UNION ALL SELECT -5, discards, '' FROM {partitions} {where} id = 0
		UNION ALL SELECT -3, 0, '' FROM (SELECT 1 AS one) session WHERE {readonly}
		UNION ALL SELECT CASE WHEN expires_at > {now} THEN -1 ELSE -4 END, CASE WHEN cut_off THEN 1 ELSE 0 END, id
			FROM {forwarders} {where} expires_at > {after -600000000}
		UNION ALL SELECT -2, 0, '' FROM (SELECT due_at FROM {parked} WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1) first_due
			WHERE due_at < {after 1000000}`, s.dialect.Partitions)
	if err == nil && missing > 0 {
		err = errMissingPartitions
	}
	slices.Sort(survey.Forwarders)
	for i, partition := range survey.Partitions {
		if !slices.Contains(survey.Forwarders, partition.Owner) {
			survey.Partitions[i].Owner = ""
		}
	}
	return survey, err
}

// Claim implements [relay.Store].
func (s *internals) Claim(ctx context.Context, forwarder string, n int) error {
	return s.transact(ctx, func(tx session) error {
		free, err := tx.numbers("SELECT id FROM {partitions} {where} "+isPartition+" AND owner NOT IN ("+liveForwarders+") ORDER BY id LIMIT ? {claim}",
			s.dialect.Partitions, n)
		if err != nil {
			return err
		}
		token := storedToken(relay.Lease{Token: 1 + rand.Int64N(maxToken)})
		if _, err := tx.changeEach(free, "{update {partitions}} SET owner = {bytes ?}, token = ? {where} id ?", forwarder, token); err != nil {
			return err
		}
		return tx.exec("DELETE FROM {forwarders} WHERE expires_at < {after ?}", -time.Hour.Microseconds())
	})
}

var errMissingPartitions = errors.New("outbox: rows of the partitions table are missing or hidden; unless a restore is under way, " +
	"run Store.Migrate or gormbox migrate, and leave that table out of a test's cleaner")

// restorePartitions puts back the rows that somebody has deleted. A forwarder must not: a restore
// loads this table last, and the events before it have no order until all are there.
func (s *internals) restorePartitions(ctx context.Context) error {
	if _, err := s.Survey(ctx); !errors.Is(err, errMissingPartitions) {
		return nil // A user who only writes events need not see that table.
	}
	return s.within(ctx, s.dialect.Migration, func(locked session) error {
		present, err := locked.numbers("SELECT id FROM {partitions} {where} id >= 0")
		var missing []any
		for id := range int64(s.dialect.Partitions) {
			if !slices.Contains(present, id) {
				missing = append(missing, id)
			}
		}
		if err != nil || len(missing) == 0 {
			return err
		}
		return locked.exec("INSERT INTO {partitions} ({groupcolumn}id) VALUES "+listOf("({groupvalue}?)", len(missing)), missing...)
	})
}

// Release implements [relay.Store].
func (s *internals) Release(ctx context.Context, leases []relay.Lease) error {
	return s.transact(ctx, func(tx session) error {
		_, err := tx.changeLeases(leases, "owner = '', token = token + 1")
		return err
	})
}
