package relay

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gormbox/gormbox/outbox"
)

var errRefused = errors.New("refused")

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		config   outbox.RelayConfig
		err      error
		verdict  Verdict
		counted  int
		holdsKey bool
	}{
		"retried for ever":      {outbox.RelayConfig{}, errRefused, Hold, 3, true},
		"permanent":             {outbox.RelayConfig{}, outbox.Permanent(errRefused), DeadLetter, 2, true},
		"last attempt":          {outbox.RelayConfig{MaxAttempts: 3}, errRefused, DeadLetter, 3, true},
		"last attempt, skipped": {outbox.RelayConfig{MaxAttempts: 3, SkipDeadLetters: true}, errRefused, DeadLetter, 3, false},
		"held, never skipped":   {outbox.RelayConfig{MaxAttempts: 4, SkipDeadLetters: true}, errRefused, Hold, 3, true},
		"not its own fault":     {outbox.RelayConfig{MaxAttempts: 1}, errRefused, Hold, 2, true},
	} {
		record := &Record{Message: outbox.Message{Key: outbox.Key{ID: "1"}}, Attempts: 5, CountedFailures: 2}
		verdict, failure := judge(&c.config, record, c.err, c.counted)
		if verdict != c.verdict || *failure != (Failure{Error: "refused", Attempts: 6, CountedFailures: c.counted, HoldsKey: c.holdsKey}) {
			t.Errorf("%s: verdict %d with %+v", name, verdict, failure)
		}
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for failures, longest := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 1000: time.Minute} {
		seen := map[time.Duration]bool{}
		for salt := range int64(100) {
			pause := backoff(time.Second, time.Minute, failures, salt)
			seen[pause] = true
			if pause > longest || pause < longest*3/4 {
				t.Fatalf("after %d failures the pause is %v", failures, pause)
			}
		}
		if len(seen) < 2 {
			t.Errorf("after %d failures there is no jitter", failures)
		}
	}
}

func TestErrorTextFitsEveryDatabase(t *testing.T) {
	text := errorText(errors.New("\x00" + strings.Repeat("é", maxErrorText)))
	if len(text) > maxErrorText+utf8.UTFMax || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		t.Fatalf("%q", text)
	}
}
