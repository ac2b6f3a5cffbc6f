package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Posting is an event, and also the ledger row that commits with it.
// A failover hands an account's version out again, so only the ID tells postings apart.
type Posting struct {
	ID               int64 `gorm:"autoIncrement:false"`
	Account, Version int
	// Term counts the failovers before the server that took the write became the primary.
	Term int
	// RefuseUntil, if not zero, makes the publisher refuse the event once, and again until this Unix millisecond.
	RefuseUntil int64
}

func (Posting) EventName() string { return "account.posted" }

// delivery is a publish that succeeded.
type delivery struct {
	Posting
	at time.Time
}

// failoverReport is the verdict on a run with failovers.
type failoverReport struct {
	// Events counts what the surviving server holds. Lost, OutOfOrder and Duplicates are among those.
	Events, Lost, OutOfOrder, Duplicates int
	// LostCommits counts the transactions that only a lost primary held, and Orphans those of their events that arrived.
	LostCommits, Orphans int
}

func (r failoverReport) String() string {
	return fmt.Sprintf("%d events, %d commits lost by the failovers (%d of their events arrived): %d lost, %d out of order, %d duplicates",
		r.Events, r.LostCommits, r.Orphans, r.Lost, r.OutOfOrder, r.Duplicates)
}

// checkSurvivors compares the surviving ledger with the deliveries, in their order.
// commits has the ID of one posting of each transaction that a primary confirmed.
func checkSurvivors(ledger []Posting, commits []int64, deliveries []delivery) failoverReport {
	report := failoverReport{Events: len(ledger), Lost: len(ledger)}
	survives := map[int64]bool{}
	for _, posting := range ledger {
		survives[posting.ID] = true
	}
	for _, id := range commits {
		if !survives[id] {
			report.LostCommits++
		}
	}
	arrived, newest := map[int64]bool{}, map[int]int{}
	for _, d := range deliveries {
		switch {
		case arrived[d.ID] && survives[d.ID]:
			report.Duplicates++
		case arrived[d.ID]:
		case !survives[d.ID]:
			report.Orphans++
		default:
			report.Lost--
			if d.Version < newest[d.Account] {
				report.OutOfOrder++
			}
			newest[d.Account] = max(newest[d.Account], d.Version)
		}
		arrived[d.ID] = true
	}
	return report
}

// resumedAt returns when the last of the accounts got its first event of a term, or false if one still has none.
func resumedAt(deliveries []delivery, term, accounts int) (time.Time, bool) {
	resumed := map[int]bool{}
	for _, d := range deliveries {
		if d.Term != term {
			continue
		}
		resumed[d.Account] = true
		if len(resumed) == accounts {
			return d.at, true
		}
	}
	return time.Time{}, false
}

func TestFailoverCheckerCatchesPlantedFaults(t *testing.T) {
	posting := func(id int64, account, version int) delivery {
		return delivery{Posting: Posting{ID: id, Account: account, Version: version}}
	}
	a, b, other := posting(10, 1, 1), posting(20, 1, 2), posting(30, 2, 1)
	orphan, laterOrphan := posting(21, 1, 2), posting(22, 1, 3) // One transaction, which a failover lost.
	ledger, commits := []Posting{a.Posting, b.Posting, other.Posting}, []int64{a.ID, orphan.ID, b.ID, other.ID}
	for name, planted := range map[string]struct {
		deliveries []delivery
		want       failoverReport
	}{
		"nothing":                {[]delivery{a, b, other}, failoverReport{}},
		"a late duplicate":       {[]delivery{a, b, a, other}, failoverReport{Duplicates: 1}},
		"a loss":                 {[]delivery{a, other}, failoverReport{Lost: 1}},
		"a duplicate and a loss": {[]delivery{a, a, other}, failoverReport{Lost: 1, Duplicates: 1}},
		"a swap":                 {[]delivery{b, a, b, other}, failoverReport{OutOfOrder: 1, Duplicates: 1}},
		"orphans ahead":          {[]delivery{a, orphan, laterOrphan, orphan, b, other}, failoverReport{Orphans: 2}},
		"an orphan in its place": {[]delivery{a, orphan, other}, failoverReport{Lost: 1, Orphans: 1}},
	} {
		planted.want.Events, planted.want.LostCommits = 3, 1
		require.Equal(t, planted.want, checkSurvivors(ledger, commits, planted.deliveries), name)
	}
}

func TestResumingTakesANewEventOfEveryAccount(t *testing.T) {
	at := func(second int64, account, term int) delivery {
		return delivery{Posting{Account: account, Term: term}, time.Unix(second, 0)}
	}
	deliveries := []delivery{at(1, 1, 1), at(2, 2, 0), at(3, 1, 1), at(4, 2, 1), at(5, 2, 1)}
	_, resumed := resumedAt(deliveries[:3], 1, 2)
	require.False(t, resumed)
	when, resumed := resumedAt(deliveries, 1, 2)
	require.True(t, resumed)
	require.Equal(t, time.Unix(4, 0), when)
}
