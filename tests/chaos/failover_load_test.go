//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// postingAccounts is enough keys to reach nearly every partition, and few enough that each is written every two seconds.
const postingAccounts = 200

// term is the time in which one server is the primary.
type term struct {
	number int
	db     *gorm.DB
}

// writers commit to the accounts in turn. They do not use the address that moves, so that a new primary
// hands the lost positions to new events before the forwarders get there.
type writers struct {
	term  atomic.Pointer[term]
	turns atomic.Int64

	mu      sync.Mutex
	commits []int64 // the ID of one posting of each confirmed transaction
}

// run writes about 1,000 events a second until ctx ends. Postgres logs a sequence 32 values ahead,
// so a standby must miss more events than that before it reuses a position.
func (w *writers) run(ctx context.Context) error {
	ticker := time.NewTicker(8 * time.Millisecond)
	defer ticker.Stop()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for ctx.Err() == nil {
				<-ticker.C
				w.write()
			}
		})
	}
	group.Wait()
	return nil
}

// write takes no context: a cancelled commit could still land after the ledger was read.
func (w *writers) write() {
	term, id := w.term.Load(), 1+int(w.turns.Add(1)%postingAccounts)
	postings := make([]Posting, 1+rand.IntN(15))
	err := term.db.Transaction(func(tx *gorm.DB) error {
		var account Account
		if err := tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).First(&account, id).Error; err != nil {
			return err
		}
		for i := range postings {
			account.Version++
			postings[i] = Posting{ID: rand.Int64(), Account: id, Version: account.Version, Term: term.number}
			if rand.IntN(100) == 0 {
				postings[i].RefuseUntil = time.Now().Add(rand.N(time.Second)).UnixMilli()
			}
			account.Record(postings[i])
		}
		if err := tx.Save(&account).Error; err != nil {
			return err
		}
		return tx.Create(&postings).Error
	})
	if err != nil {
		return // Writes fail while there is no primary.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits = append(w.commits, postings[0].ID)
}

// recordingPublisher stands in for a broker. It refuses some events for a while, which parks their keys.
type recordingPublisher struct {
	refused sync.Map // the IDs of the postings that it has refused

	mu         sync.Mutex
	deliveries []delivery
}

func (p *recordingPublisher) Publish(_ string, messages ...*message.Message) error {
	for _, msg := range messages {
		var posting Posting
		if err := json.Unmarshal(msg.Payload, &posting); err != nil {
			return err
		}
		time.Sleep(rand.N(5 * time.Millisecond))
		if p.refuses(posting) {
			return errors.New("refused on purpose")
		}
		p.mu.Lock()
		p.deliveries = append(p.deliveries, delivery{posting, time.Now()})
		p.mu.Unlock()
	}
	return nil
}

func (p *recordingPublisher) refuses(posting Posting) bool {
	if posting.RefuseUntil == 0 {
		return false
	}
	_, refusedBefore := p.refused.LoadOrStore(posting.ID, nil)
	return !refusedBefore || time.Now().UnixMilli() < posting.RefuseUntil
}

func (*recordingPublisher) Close() error { return nil }

// delivered returns the deliveries so far, for reading only.
func (p *recordingPublisher) delivered() []delivery {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deliveries
}
