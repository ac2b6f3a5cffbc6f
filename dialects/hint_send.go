package dialects

import (
	"context"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
)

const (
	// After a burst, hints are so far apart. Events that come faster keep the forwarders polling quickly.
	hintGap, hintBurst = 50 * time.Millisecond, 4
	// unheardPause follows a hint that nobody listened for, or that failed.
	unheardPause = time.Second
	hintTimeout  = 2 * time.Second
)

// hintSender sends the hints of the outbox, or of one group. The lock of wakeUps guards it.
type hintSender struct {
	wanted, sending bool
	pace            pace.Limiter
	quietUntil      time.Time
}

// requestHintLocked has a goroutine send a hint soon, which stands for all commits until then.
func (s *Store) requestHintLocked() {
	w := &s.wakeUps
	sender := w.senders[s.group]
	if sender == nil {
		if w.senders == nil {
			w.senders = map[string]*hintSender{}
		}
		sender = &hintSender{pace: pace.Limiter{Gap: hintGap, Burst: hintBurst}}
		w.senders[s.group] = sender
	}
	if w.ownsAllLocked(s.group) || time.Now().Before(sender.quietUntil) {
		return
	}
	sender.wanted = true
	if !sender.sending {
		sender.sending = true
		go s.sendHints(sender)
	}
}

// ownsAllLocked reports that no other process has a use for a hint.
func (w *wakeUps) ownsAllLocked(group string) bool {
	for wakeUps, of := range w.relays {
		if of == group && wakeUps.OwnsAll() {
			return true
		}
	}
	return false
}

func (s *Store) sendHints(sender *hintSender) {
	mu := &s.wakeUps.mu
	mu.Lock()
	defer mu.Unlock()
	for sender.wanted {
		at := sender.pace.Next(time.Now())
		mu.Unlock()
		time.Sleep(time.Until(at))
		mu.Lock()
		sender.wanted = false
		mu.Unlock()
		useful := s.sendHint()
		mu.Lock()
		if !useful {
			sender.wanted, sender.quietUntil = false, time.Now().Add(unheardPause)
		}
	}
	sender.sending = false
}

// sendHint reports whether the next one may be of use. It leaves the application the last connection of its pool.
func (s *Store) sendHint() (useful bool) {
	if pool := s.db.Stats(); pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections-1 {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), hintTimeout)
	defer cancel()
	heard, err := s.dialect.Hints.Send(ctx, s.db, s.hintChannel(), s.wakeUps.process+" "+s.group)
	return heard && err == nil
}
