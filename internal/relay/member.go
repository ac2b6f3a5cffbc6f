package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// surveyInterval bounds how long a freed partition stays without an owner.
	surveyInterval = 700 * time.Millisecond
	// Surveys are this close just after a change, so that partitions settle quickly.
	shortestSurveyGap = 25 * time.Millisecond
	// checkInterval is how soon a running forwarder notices a schema that it must not use.
	checkInterval = 30 * time.Second
)

// member keeps a forwarder's lease alive and its share of the partitions even.
type member struct {
	*run
	fail      context.CancelCauseFunc
	lastBeat  time.Time
	lastCheck time.Time
	standing  standing
	changedAt time.Time
	resting   bool
	absence   absence
	cutOff    bool // as the last heartbeat said
	reported  int  // partitions, to the observer
}

// standing counts partitions: those that a forwarder should own, those that it does, and those without an owner.
type standing struct{ share, owned, free int }

func (m *member) step(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, max(m.config.Lease/2, time.Second))
	defer cancel()
	var err error
	if trouble := m.store.trouble(m.config.Lease, deliveryJobs...); trouble != nil {
		err = m.rest(ctx, trouble)
	} else {
		err = m.keepShare(ctx)
	}
	if m.store.trouble(0, beating, surveying) != nil {
		m.store.excuse(time.Since(start) >= shortestTimeout/2)
	}
	if ctx.Err() == nil && (err != nil || time.Since(m.lastCheck) > checkInterval) {
		m.lastCheck = time.Now()
		if err := m.store.Check(ctx); errors.Is(err, outbox.ErrIncompatible) && !errors.Is(err, ErrIncomplete) { // A restore may be under way.
			m.fail(err)
		}
	}
	return min(surveyInterval, m.config.Lease/6, max(shortestSurveyGap, time.Since(m.changedAt)/2)), err
}

// rest leaves the partitions to other forwarders, as this one holds a lease and yet cannot deliver.
// It ends when the trouble does, or is old enough for another try.
func (m *member) rest(ctx context.Context, trouble error) error {
	if m.resting {
		return nil
	}
	m.log.Error("outbox: this "+m.role.noun+" cannot work, and gives up its partitions", "error", trouble)
	err := m.signOff(ctx)
	m.resting = err == nil
	return err
}

func (m *member) signOff(ctx context.Context) error {
	m.lastBeat = time.Time{}
	m.scheduler.own(nil, m.lastBeat, false)
	m.report(0)
	m.ownsAll.Store(false)
	return m.store.Heartbeat(ctx, m.name, 0, false)
}

func (m *member) keepShare(ctx context.Context) error {
	m.resting = false
	if !m.absence.over {
		survey, err := m.store.Survey(ctx)
		if err != nil {
			return err
		}
		m.joined.Store(true)
		back, afresh := m.absence.review(survey, m.name, m.config.Lease, time.Now())
		if !back {
			return nil
		}
		m.scheduler.cutOff(afresh)
	}
	cutOff := m.scheduler.cutOff(false)
	if time.Since(m.lastBeat) >= m.config.Lease/4 || cutOff != m.cutOff {
		sent := time.Now()
		if err := m.store.Heartbeat(ctx, m.name, m.config.Lease, cutOff); err != nil {
			return err
		}
		m.lastBeat, m.cutOff = sent, cutOff
	}
	survey, err := m.survey(ctx)
	if err != nil {
		return err
	}
	now := standingOf(survey, m.name)
	if leaving := m.absence.leavingFor(cutOff && hasWorkingPeer(survey, m.name), time.Now()); leaving >= 0 {
		now.share = 0
		if now.owned == 0 || leaving >= drainGrace {
			m.log.Warn("outbox: this forwarder cannot publish while another can, and gives up its partitions for a while")
			m.absence.begin(time.Now())
			return m.signOff(ctx)
		}
	}
	if now != m.standing {
		m.standing, m.changedAt = now, time.Now()
	}
	if drained := m.scheduler.shedTo(now.share); len(drained) > 0 {
		return m.store.Release(ctx, drained)
	}
	if now.owned < now.share && now.free > 0 {
		if err := m.store.Claim(ctx, m.name, now.share-now.owned); err != nil {
			return err
		}
		_, err = m.survey(ctx)
	}
	return err
}

// survey tells the scheduler what this forwarder owns. It is the only source of that
// knowledge, so a claim or a release whose answer was lost does no harm.
func (m *member) survey(ctx context.Context) (Survey, error) {
	survey, err := m.store.Survey(ctx)
	if err != nil {
		return survey, err
	}
	if !slices.Contains(survey.Forwarders, m.name) {
		m.lastBeat = time.Time{}
	}
	var leases []Lease
	for _, partition := range survey.Partitions {
		if partition.Owner == m.name {
			leases = append(leases, partition.Lease)
		}
	}
	m.scheduler.own(leases, m.lastBeat.Add(m.config.Lease), survey.Due)
	m.scheduler.noteDiscards(survey.Discards)
	m.report(len(leases))
	m.ownsAll.Store(len(leases) == len(survey.Partitions))
	return survey, nil
}

func (m *member) report(owned int) {
	if owned != m.reported {
		m.config.Observer.Owns(owned - m.reported)
		m.reported = owned
	}
}

func standingOf(survey Survey, name string) standing {
	s := standing{owned: survey.Owned(name), free: survey.Owned("")}
	// The remainder goes to those who own the most, so that few partitions move.
	ranking := slices.SortedFunc(slices.Values(survey.Forwarders), func(a, b string) int {
		return cmp.Or(survey.Owned(b)-survey.Owned(a), cmp.Compare(a, b))
	})
	if rank := slices.Index(ranking, name); rank >= 0 {
		s.share = (len(survey.Partitions) + len(ranking) - 1 - rank) / len(ranking)
	}
	return s
}
