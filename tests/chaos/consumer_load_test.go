//go:build unix

package chaos

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// feeders is how many publishes are in flight. It divides the number of accounts.
const feeders = 200

// feed publishes straight to the broker, as a forwarder would: a key's next event only once the last is confirmed.
type feed struct {
	t         *testing.T
	publisher message.Publisher
	topic     string
	// accounts and last have each key's newest event. Only the key's feeder touches them.
	accounts []Account
	last     []outbox.Message

	events, duplicates atomic.Int64
}

func newFeed(t *testing.T, brokerURL, topic string) *feed {
	publisher, err := broker.NewPublisher(brokerURL, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, publisher.Close()) })
	f := &feed{t: t, publisher: publisher, topic: topic, accounts: make([]Account, accounts), last: make([]outbox.Message, accounts)}
	for i := range f.accounts {
		f.accounts[i].ID = i + 1
	}
	return f
}

// burst is how many events of one key follow each other, so that an overtaking shows.
const burst = 5

// wave is how many events [feed.send] publishes.
const wave = feeders * burst

// send publishes a burst from every feeder.
func (f *feed) send() {
	var sending sync.WaitGroup
	for feeder := range feeders {
		sending.Go(func() {
			i := feeder + feeders*rand.IntN(accounts/feeders)
			older := f.last[i]
			for range burst {
				f.last[i] = f.next(&f.accounts[i])
				f.publish(&f.last[i])
			}
			// A duplicate of an old event has usually been handled, and one of a new event has not.
			if repeated := []outbox.Message{older, f.last[i]}[rand.IntN(2)]; repeated.ID != "" && rand.IntN(20) == 0 {
				f.publish(&repeated)
				f.duplicates.Add(1)
			}
		})
	}
	sending.Wait()
}

// next poisons one event in 500. Those that fail three times, or permanently, become dead letters.
func (f *feed) next(account *Account) outbox.Message {
	account.Version++
	event := Posted{Account: account.ID, Version: account.Version}
	if n := f.events.Add(1); n%500 == 0 {
		event.Poison, event.Failures = []Poison{Fails, Panics, IsPermanent}[n/500%3], 1
		if event.Poison != IsPermanent {
			event.Failures += rand.IntN(3)
		}
	}
	m, err := outbox.NewMessage(event, outbox.Aggregate("accounts", strconv.Itoa(account.ID)))
	assert.NoError(f.t, err)
	m.ID, m.OccurredAt = uuid.Must(uuid.NewV7()).String(), time.Now()
	return m
}

func (f *feed) publish(m *outbox.Message) {
	for start := time.Now(); !f.t.Failed(); time.Sleep(100 * time.Millisecond) {
		err := f.publisher.Publish(f.topic, watermilladapter.NewMessage(m))
		if err == nil {
			return
		}
		if time.Since(start) > testenv.Patience {
			f.t.Errorf("cannot publish: %v", err)
		}
	}
}
