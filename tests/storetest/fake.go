package storetest

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

const (
	fakePartitions              = 8
	discarded      outbox.State = "discarded"
)

// Fake is a store in memory, on the process's clock. It is a [Subject].
type Fake struct {
	mu         sync.Mutex
	seq        int64
	rows       []*fakeRow // in sequence order
	partitions [fakePartitions]relay.Partition
	forwarders map[string]time.Time
	cutOff     map[string]bool
	listeners  map[chan<- struct{}]bool
	claims     int64 // it makes the tokens, and no rewind sets it back
	discards   map[string]bool
}

type fakeRow struct {
	relay.Record
	state outbox.State // empty until the commit
	place place
	// at is when a pending event's delay ends, a parked one is due, or a delivered one was processed.
	at time.Time
}

// place is that of a parked event in its key's line.
type place int

const (
	apart place = iota
	first
	behind
)

// NewFake returns an empty store.
func NewFake() *Fake {
	f := &Fake{forwarders: map[string]time.Time{}, listeners: map[chan<- struct{}]bool{}, cutOff: map[string]bool{}, discards: map[string]bool{}}
	for i := range f.partitions {
		f.partitions[i].Partition = i
	}
	return f
}

func (f *Fake) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

// Begin gives messages their positions. They stay unseen until commit is called, which fails after a rewind.
func (f *Fake) Begin(messages ...outbox.Message) (commit func(wake bool) bool) {
	defer f.lock()()
	start := len(f.rows)
	for _, m := range messages {
		f.seq++
		row := &fakeRow{at: time.Now().Add(m.Delay)}
		m.ID, m.Topic = cmp.Or(m.ID, strconv.FormatInt(f.seq, 10)), m.TopicOrDefault()
		m.Unordered = m.Unordered || m.Delay > 0 || m.Key == outbox.Key{}
		hash := int64(crc32.ChecksumIEEE([]byte(cmp.Or(m.Key.Type+m.Key.ID, m.ID))))
		row.Message, row.Ref = m, relay.Ref{Seq: f.seq, Stamp: int64(outbox.MarkOf(f.seq, m.ID).IDHash), Hash: hash, Partition: int(hash % fakePartitions), Size: len(m.Payload)}
		f.rows = append(f.rows, row)
	}
	rows := slices.Clone(f.rows[start:])
	return func(wake bool) bool {
		defer f.lock()()
		for _, row := range rows {
			if f.find(row.Ref) != row {
				return false
			}
			row.state = outbox.Pending
		}
		for listener := range f.listeners {
			if wake && len(listener) == 0 {
				listener <- struct{}{}
			}
		}
		return true
	}
}

// Copy returns a function that takes the store back to what is committed now, as a failover to a lagging replica does.
func (f *Fake) Copy() (rewind func()) {
	defer f.lock()()
	seq, partitions, forwarders := f.seq, f.partitions, maps.Clone(f.forwarders)
	var rows []*fakeRow
	for _, row := range f.where(func(row *fakeRow) bool { return row.state != "" }) {
		duplicate := *row
		rows = append(rows, &duplicate)
	}
	return func() {
		defer f.lock()()
		f.seq, f.rows, f.partitions, f.forwarders = seq, rows, partitions, forwarders
	}
}

// Put implements [Subject].
func (f *Fake) Put(_ context.Context, messages ...outbox.Message) error {
	f.Begin(messages...)(false)
	return nil
}

// Check implements [relay.Store].
func (*Fake) Check(context.Context) error { return nil }

// Reconnect implements [relay.Store]. There are no connections.
func (*Fake) Reconnect(context.Context) {}

// Notify implements [relay.Store].
func (f *Fake) Notify(wakeUps relay.WakeUps) (stop func()) {
	wake := wakeUps.Committed
	defer f.lock()()
	f.listeners[wake] = true
	return func() {
		defer f.lock()()
		delete(f.listeners, wake)
	}
}

// Heartbeat implements [relay.Store].
func (f *Fake) Heartbeat(_ context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	defer f.lock()()
	f.forwarders[forwarder], f.cutOff[forwarder] = time.Now().Add(lease), cutOff
	if lease == 0 {
		delete(f.forwarders, forwarder)
	}
	return nil
}

func (f *Fake) dead(forwarder string) bool { return !f.forwarders[forwarder].After(time.Now()) }

// Survey implements [relay.Store].
func (f *Fake) Survey(context.Context) (survey relay.Survey, _ error) {
	defer f.lock()()
	for _, name := range slices.Sorted(maps.Keys(f.forwarders)) {
		if f.dead(name) {
			survey.Crashed = append(survey.Crashed, name)
			continue
		}
		survey.Forwarders = append(survey.Forwarders, name)
		if f.cutOff[name] {
			survey.CutOff = append(survey.CutOff, name)
		}
	}
	for _, partition := range f.partitions {
		if f.dead(partition.Owner) {
			partition.Owner = ""
		}
		survey.Partitions = append(survey.Partitions, partition)
	}
	survey.Discards = int64(len(f.discards))
	survey.Due = slices.ContainsFunc(f.rows, func(row *fakeRow) bool { return row.scheduled() && time.Until(row.at) < time.Second })
	return survey, nil
}

// Claim implements [relay.Store].
func (f *Fake) Claim(_ context.Context, forwarder string, n int) error {
	defer f.lock()()
	f.claims++
	for i := range f.partitions {
		if p := &f.partitions[i]; n > 0 && f.dead(p.Owner) {
			p.Owner, p.Token, p.Revision, n = forwarder, f.claims, 0, n-1
		}
	}
	return nil
}

// Release implements [relay.Store].
func (f *Fake) Release(_ context.Context, leases []relay.Lease) error {
	defer f.lock()()
	for _, lease := range leases {
		if p := &f.partitions[lease.Partition]; p.Lease == lease {
			p.Owner, p.Lease = "", lease.Next()
		}
	}
	return nil
}

func (f *Fake) lost(leases []relay.Lease) bool {
	return slices.ContainsFunc(leases, func(lease relay.Lease) bool { return f.partitions[lease.Partition].Lease != lease })
}

// Count implements [Subject]. It looks at the filter's state alone.
func (f *Fake) Count(_ context.Context, filter outbox.Filter) (outbox.Count, error) {
	defer f.lock()()
	return outbox.Count{N: int64(len(f.where(func(row *fakeRow) bool { return row.state == filter.State })))}, nil
}

// Retry implements [Subject]. It looks at the filter's key and state alone.
func (f *Fake) Retry(_ context.Context, filter outbox.Filter) (int, error) {
	defer f.lock()()
	rows := f.matching(filter)
	for _, row := range rows {
		row.state, row.Attempts, row.CountedFailures, row.at = outbox.Held, 0, 0, time.Now()
	}
	return len(rows), nil
}

// Discard implements [Subject]. It looks at the filter's key and state alone.
func (f *Fake) Discard(_ context.Context, filter outbox.Filter) (int, error) {
	defer f.lock()()
	rows := f.matching(filter)
	for _, row := range rows {
		f.discards[row.ID] = true
		if !row.Parked {
			f.rows = slices.DeleteFunc(f.rows, func(other *fakeRow) bool { return other == row })
			continue
		}
		row.state, row.Attempts = discarded, 0
		if row.place != behind {
			row.at = time.Unix(0, 0)
		}
	}
	return len(rows), nil
}

// Discarded reports whether an operator has ever discarded an event.
func (f *Fake) Discarded(id string) bool {
	defer f.lock()()
	return f.discards[id]
}

func (f *Fake) matching(filter outbox.Filter) []*fakeRow {
	return f.where(func(row *fakeRow) bool {
		return row.state == cmp.Or(filter.State, outbox.Dead) && row.Key == cmp.Or(filter.Key, row.Key)
	})
}

// Expire implements [relay.Store].
func (f *Fake) Expire(_ context.Context, retention time.Duration, limit int) (removed int, _ error) {
	defer f.lock()()
	f.rows = slices.DeleteFunc(f.rows, func(row *fakeRow) bool {
		expired := removed < limit && row.state == outbox.Delivered && time.Since(row.at) > retention
		if expired {
			removed++
		}
		return expired
	})
	return removed, nil
}
