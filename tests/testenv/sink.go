package testenv

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/gormbox/gormbox/outbox"
)

// Sink is a publisher that keeps what it gets.
type Sink struct {
	// Before, if not nil, can delay or refuse a message.
	Before outbox.PublisherFunc

	mu       sync.Mutex
	messages []outbox.Message
}

// Publish implements [outbox.Publisher].
func (s *Sink) Publish(ctx context.Context, m *outbox.Message) error {
	if s.Before != nil {
		if err := s.Before(ctx, m); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages = append(s.messages, *m)
	return nil
}

// Messages returns the deliveries so far.
func (s *Sink) Messages() []outbox.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.messages)
}

// Await waits for at least n deliveries, and returns all.
func (s *Sink) Await(tb testing.TB, n int) []outbox.Message {
	tb.Helper()
	Eventually(tb, strconv.Itoa(n)+" events have arrived", func() bool { return len(s.Messages()) >= n })
	return s.Messages()
}

// Payloads returns what was delivered for each aggregate ID, in order and with duplicates.
func (s *Sink) Payloads() map[string][]string { return payloadsOf(s.Messages()) }

// Firsts is like Payloads, without duplicates.
func (s *Sink) Firsts() map[string][]string {
	seen := map[string]bool{}
	return payloadsOf(slices.DeleteFunc(slices.Clone(s.Messages()), func(m outbox.Message) bool {
		defer func() { seen[m.ID] = true }()
		return seen[m.ID]
	}))
}

func payloadsOf(messages []outbox.Message) map[string][]string {
	payloads := map[string][]string{}
	for _, m := range messages {
		payloads[m.Key.ID] = append(payloads[m.Key.ID], string(m.Payload))
	}
	return payloads
}

// Grid returns so many events for each of so many keys, interleaved, and the payloads that each key must get.
func Grid(keys, each int) (messages []outbox.Message, want map[string][]string) {
	for n := range each {
		for key := range keys {
			messages = append(messages, Event(strconv.Itoa(key), strconv.Itoa(n)))
		}
	}
	return messages, payloadsOf(messages)
}
