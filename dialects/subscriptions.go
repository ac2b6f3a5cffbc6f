package dialects

import (
	"context"
	"maps"
	"sync"
	"time"
)

// announcements has the subscriptions of this process's consumers from before they run, so that
// a forwarder which starts beside them cannot deliver an event to only those that were quicker.
type announcements struct {
	mu      sync.Mutex
	byTopic map[string]map[string]time.Duration // how long each group remembers a message
}

func (a *announcements) withdraw(group string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, groups := range a.byTopic {
		delete(groups, group)
	}
}

// Announce implements [storeaccess.Group].
func (g consumerGroup) Announce(topic string, remember time.Duration) {
	a := &g.announced
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byTopic == nil {
		a.byTopic = map[string]map[string]time.Duration{}
	}
	if a.byTopic[topic] == nil {
		a.byTopic[topic] = map[string]time.Duration{}
	}
	a.byTopic[topic][g.group] = remember
}

// Subscribe implements [storeaccess.Group].
func (g consumerGroup) Subscribe(ctx context.Context, topic string, remember time.Duration) error {
	return g.within(ctx, g.dialect.Migration, func(locked session) error {
		present, err := locked.numbers("SELECT 1 FROM {group_subscriptions} {where} topic = {bytes ?}", topic)
		template := "INSERT INTO {group_subscriptions} ({groupcolumn}remember_micros, topic) VALUES ({groupvalue}?, {bytes ?})"
		if len(present) > 0 {
			template = "UPDATE {group_subscriptions} SET remember_micros = ? {where} topic = {bytes ?}"
		}
		if err == nil {
			err = locked.exec(template, remember.Microseconds(), topic)
		}
		return err
	})
}

// Subscribers implements [storeaccess.Internals].
func (s *internals) Subscribers(ctx context.Context, topic string) (map[string]time.Duration, error) {
	var (
		groups = map[string]time.Duration{}
		group  string
		micros int64
	)
	err := s.pool(ctx).each([]any{&group, &micros}, func() { groups[group] = time.Duration(micros) * time.Microsecond },
		"SELECT consumer_group, remember_micros FROM {group_subscriptions} WHERE topic = {bytes ?}", topic)
	s.announced.mu.Lock()
	defer s.announced.mu.Unlock()
	maps.Copy(groups, s.announced.byTopic[topic])
	return groups, err
}

// Unsubscribe ends the delivery of a topic to a consumer group that gets it without a broker, and reports whether the
// group did. The group keeps the events that it has. A consumer that starts with a handler for the topic subscribes again.
func (s *Store) Unsubscribe(ctx context.Context, group, topic string) (subscribed bool, _ error) {
	s.announced.mu.Lock()
	delete(s.announced.byTopic[topic], group)
	s.announced.mu.Unlock()
	removed, err := s.pool(ctx).change("DELETE FROM {group_subscriptions} WHERE topic = {bytes ?} AND consumer_group = {bytes ?}", topic, group)
	return removed > 0, err
}
