package dialects

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// A consumer group's events stand in a second set of the outbox's tables, which all groups share, and the same statements run
// on both. Positions are unique across groups, and a key's type and a queue's name hold the group. Only the statements
// that list events by something else need the group's condition, which the where macro adds.

// validGroup also makes a name safe in a statement.
var validGroup = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)

// consumerGroup is the store of one.
type consumerGroup struct {
	*internals
	// probeUntil is in Unix nanoseconds: see probePeriod.
	probeUntil *atomic.Int64
}

// InGroup implements [storeaccess.Internals].
func (s *internals) InGroup(name string) (storeaccess.Group, error) {
	if !validGroup.MatchString(name) {
		return nil, fmt.Errorf("outbox: the group %.80q must be 1 to 64 ASCII letters, digits, dots, dashes and underscores, and start with a letter or a digit", name)
	}
	return consumerGroup{s.ofGroup(name).internal, &atomic.Int64{}}, nil
}

// ofGroup needs a valid name.
func (s *Store) ofGroup(name string) *Store {
	store := newStore(s.db, s.dialect, s.config, s.shared)
	store.group = name
	return store
}

// Groups implements [outbox.Store].
func (s *Store) Groups(ctx context.Context) (names []string, err error) {
	var name string
	err = s.pool(ctx).each([]any{&name}, func() { names = append(names, name) }, "SELECT DISTINCT consumer_group FROM {group_partitions} ORDER BY consumer_group")
	return names, err
}

// Group implements [outbox.Store].
func (s *Store) Group(ctx context.Context, name string) (outbox.Admin, error) {
	names, err := s.Groups(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, name) {
		return nil, fmt.Errorf("%w %.80q; those that have run on this database are %q", outbox.ErrNoGroup, name, names)
	}
	group, err := s.internal.InGroup(name)
	return groupAdmin{group}, err
}

// groupAdmin is an operator's part of a group's store.
type groupAdmin struct{ outbox.Admin }

// OfOneGroup keeps a dashboard from taking it for the outbox.
func (groupAdmin) OfOneGroup() {}

// keyTypeOf keeps the keys of groups apart, and those of topics: their events arrive in no
// mutual order, so one that fails for want of another topic's must not hold that one up.
func (s *Store) keyTypeOf(m *outbox.Message) string {
	const separator = "\x1f"
	return s.group + separator + m.Topic + separator + m.Key.Type
}

// storedKey returns a key as the tables have it. A group stores the digest of a part that no column holds.
func (s *Store) storedKey(key outbox.Key) outbox.Key {
	if s.group == "" {
		return key
	}
	return outbox.Key{Type: textcheck.Fit(key.Type, textcheck.MaxKeyType), ID: textcheck.Fit(key.ID, textcheck.MaxKeyID)}
}

// queuePrefix starts the stored name of each retry queue.
func (s *Store) queuePrefix() string {
	if s.group == "" {
		return ""
	}
	return s.group + "/"
}

// Join implements [storeaccess.Group].
func (g consumerGroup) Join(ctx context.Context) error {
	if err := g.restorePartitions(ctx); err != nil {
		return err
	}
	_, err := g.Survey(ctx)
	return err
}

// Backlog implements [storeaccess.Group].
func (g consumerGroup) Backlog(ctx context.Context, topic string, limit int) (int, error) {
	count := func(from string) string {
		return "(SELECT COUNT(*) FROM (SELECT 1 AS one FROM " + from + " topic = {bytes ?} LIMIT ?) counted)"
	}
	var pending, setAside, waiting int
	err := g.read(ctx, largeRead, func(on session) error {
		err := on.each([]any{&pending, &setAside}, nil, "SELECT "+count("{events} {where}")+", "+count("{parked} {where} state = 'held' AND attempts = 0 AND"),
			topic, limit, topic, limit)
		if err != nil || setAside == 0 {
			return err
		}
		return on.each([]any{&waiting}, nil, "SELECT "+count("{parked} {where} state = 'waiting' AND"), topic, limit)
	})
	return pending + setAside + waiting, err
}
