package dialects

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// causeSample is how many events are read at each end of a state.
	causeSample   = 10_000
	maxCauses     = 50
	patternLength = 200
)

// varying matches the parts of an error that tend to differ from event to event.
var varying = regexp.MustCompile(`"[^"]*"|\B'[^']*'|[\pL\pN_.-]*\pN[\pL\pN_-]*`)

// errorPatterns remembers the last, as errors come in runs.
type errorPatterns struct{ lastError, pattern string }

func (p *errorPatterns) of(lastError string) string {
	if lastError == "" {
		return "(no error)"
	}
	if lastError != p.lastError {
		pattern := varying.ReplaceAllLiteralString(lastError, "…")
		// It must survive a form and a command line.
		words := strings.FieldsFunc(pattern[:min(len(pattern), patternLength)], func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) })
		p.lastError, p.pattern = lastError, cmp.Or(strings.Join(words, " "), "…")
	}
	return p.pattern
}

// has reports whether an error has a cause, which is a pattern or a pattern's digest.
func (p *errorPatterns) has(lastError, cause string) bool {
	pattern := p.of(lastError)
	return pattern == cause || textcheck.Digest(pattern) == cause
}

// Causes implements [outbox.Admin].
func (s *Store) Causes(ctx context.Context) (causes []outbox.Cause, _ error) {
	for _, state := range outbox.RetryableStates() {
		err := s.inspect(ctx, outbox.Filter{State: state}, exact, func(on session, q query) error {
			found, err := on.causes(q)
			causes = append(causes, found...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return causes[:min(len(causes), maxCauses)], nil
}

// causes returns those of one state, the largest first.
func (s session) causes(q query) ([]outbox.Cause, error) {
	var (
		byKind        = map[[2]string]*outbox.Cause{}
		patterns      errorPatterns
		m             outbox.Message
		lastError     string
		now, storedAt *int64
		seq, rows     int64
	)
	read := func(after int64, order string) error {
		return s.each([]any{&seq, &m.Topic, &m.Key.Type, &m.EventType, &now, &storedAt, &lastError}, func() {
			rows++
			if lastError == "" && q.state == outbox.Held { // It has just been released.
				return
			}
			kind := [2]string{m.TopicOrDefault(), patterns.of(lastError)}
			if byKind[kind] == nil {
				byKind[kind] = &outbox.Cause{State: q.state, Topic: kind[0], Pattern: kind[1], Example: lastError}
			}
			byKind[kind].Count.N++
			byKind[kind].OldestAge = max(byKind[kind].OldestAge, timeOf(now).Sub(timeOf(storedAt)))
		}, "SELECT seq, topic, aggregate_type, event_type, {micros {now}}, {micros created_at}, last_error"+q.inState+
			" AND seq > ? ORDER BY seq"+order+" LIMIT ?", after, causeSample)
	}
	err := read(q.after, "")
	if err == nil && rows == causeSample {
		err = read(seq, " DESC")
	}
	total := outbox.Count{N: rows}
	if err == nil && rows == 2*causeSample {
		total, err = s.count(q)
	}
	var causes []outbox.Cause
	for _, cause := range byKind {
		if total.N > rows {
			cause.Count = outbox.Count{N: cause.Count.N * total.N / rows, Estimated: true}
		}
		causes = append(causes, *cause)
	}
	slices.SortFunc(causes, func(a, b outbox.Cause) int {
		return cmp.Or(cmp.Compare(b.Count.N, a.Count.N), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Pattern, b.Pattern))
	})
	return causes, err
}
