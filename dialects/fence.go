package dialects

import (
	"strconv"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

// The token column holds a lease's token and, in its low bits, the revision. maxToken leaves room to add 64 of them up.
const maxToken = 1 << 32

func storedToken(lease relay.Lease) int64 { return lease.Token*relay.Revisions + lease.Revision }

func leaseOf(partition int, stored int64) relay.Lease {
	return relay.Lease{Partition: partition, Token: stored / relay.Revisions, Revision: stored % relay.Revisions}
}

// maskOf has a bit for the partition of each lease.
func maskOf(leases []relay.Lease) (mask int64) {
	for _, lease := range leases {
		mask |= 1 << lease.Partition
	}
	return mask
}

// inMask is the condition that a partition is in the mask that it takes as a parameter.
func inMask(partition string) string { return "(CAST(? AS {bigint}) >> " + partition + ") & 1 <> 0" }

var (
	pendingInMask = inMask("{partition {hash}}")
	parkedInMask  = inMask("{partition key_hash}")
	// fenceHeld takes the values of fenceOf. Tokens are random and a lost write only lowers
	// a revision, so the sum is as expected only if each lease is.
	fenceHeld = "(SELECT SUM(token) FROM {partitions} {where} " + inMask("id") + ") = CAST(? AS {bigint})"
)

func fenceOf(leases []relay.Lease) []any {
	sum := int64(0)
	for _, lease := range leases {
		sum += storedToken(lease)
	}
	return []any{maskOf(leases), sum}
}

// checkFence returns [relay.ErrLeaseLost] unless the database shows exactly these leases.
func (s session) checkFence(leases []relay.Lease) error {
	held, err := s.numbers("SELECT CASE WHEN "+fenceHeld+" THEN 1 ELSE 0 END", fenceOf(leases)...)
	if err == nil && held[0] == 0 {
		return relay.ErrLeaseLost
	}
	return err
}

// changeLeases updates the partitions whose leases still hold, and counts them.
func (s session) changeLeases(leases []relay.Lease, assignments string) (int, error) {
	var ids, pairs sqldialect.Set
	for _, lease := range leases {
		ids = append(ids, int64(lease.Partition))
		pairs = append(pairs, storedToken(lease)*int64(s.dialect.Partitions)+int64(lease.Partition))
	}
	return s.change("{update {partitions}} SET "+assignments+" {where} id ? AND token * ? + id ?", ids, s.dialect.Partitions, pairs)
}

// advanceLeases raises their revisions, which also keeps them from changing hands until the transaction ends.
func (s session) advanceLeases(leases []relay.Lease) error {
	revisions := strconv.Itoa(relay.Revisions)
	held, err := s.changeLeases(leases, "token = token - token % "+revisions+" + (token + 1) % "+revisions)
	if err == nil && held < len(leases) {
		return relay.ErrLeaseLost
	}
	return err
}
