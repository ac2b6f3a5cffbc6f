// Package display writes stored values for people, in terminals and on pages.
package display

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gormbox/gormbox/outbox"
)

// Line escapes all that could move a cursor, turn the text round or stay unseen.
func Line(text string) string { return escape(text, "") }

// Block is like Line, but keeps line breaks and tabs.
func Block(text string) string { return escape(text, "\n\t") }

// flag is an emoji whose region is spelled in unseen tag characters, as Scotland's is.
var flag = regexp.MustCompile(`^\x{1F3F4}[\x{E0030}-\x{E0039}\x{E0061}-\x{E007A}]{3,6}\x{E007F}`)

func escape(text, keep string) string {
	var (
		out      strings.Builder
		previous rune
	)
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\U0001F3F4' {
			size = max(size, len(flag.FindString(text)))
		}
		next, _ := utf8.DecodeRuneInString(text[size:])
		invalid := r == utf8.RuneError && size == 1
		if !invalid && (visible(r) || strings.ContainsRune(keep, r) || joins(previous, r, next)) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text, previous = text[size:], r
	}
	return out.String()
}

// visible takes in the emoji that are newer than Go's tables.
func visible(r rune) bool { return strconv.IsGraphic(r) || r >= 0x1F000 && r <= 0x1FAFF }

// joins reports whether r is a joiner or a non-joiner that shapes its neighbours, as in emoji and in Persian.
func joins(previous, r, next rune) bool {
	shaped := func(r rune) bool { return r > unicode.MaxLatin1 && r != utf8.RuneError && visible(r) }
	return (r == '\u200d' || r == '\u200c') && shaped(previous) && shaped(next)
}

// Count groups the digits, and marks an estimate with a tilde.
func Count(count outbox.Count) string {
	digits := strconv.FormatInt(count.N, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if count.Estimated {
		return "~" + digits
	}
	return digits
}

// Age keeps the two largest units.
func Age(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age < time.Second:
		return fmt.Sprintf("%d ms", age.Milliseconds())
	case age < time.Minute:
		return fmt.Sprintf("%d s", age/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%d min %d s", age/time.Minute, age%time.Minute/time.Second)
	case age < day:
		return fmt.Sprintf("%d h %d min", age/time.Hour, age%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d d %d h", age/day, age%day/time.Hour)
}

// Time gives UTC, or "" for the zero time.
func Time(instant time.Time) string {
	if instant.IsZero() {
		return ""
	}
	return instant.UTC().Format("2006-01-02 15:04:05Z")
}

// Key joins the type and the ID.
func Key(key outbox.Key) string {
	if key == (outbox.Key{}) {
		return ""
	}
	return Line(key.Type + "/" + key.ID)
}

// Backlog counts the events that are due and that no operator needs to look at.
func Backlog(status outbox.Status) (sum outbox.Count) {
	for _, state := range []outbox.State{outbox.Pending, outbox.Held, outbox.Waiting} {
		count := status.Counts[state]
		sum = outbox.Count{N: sum.N + count.N, Estimated: sum.Estimated || count.Estimated}
	}
	return sum
}

// HoldsKey reports whether other events can be waiting behind an entry.
func HoldsKey(entry outbox.Entry) bool {
	return !entry.Unordered && entry.Key != outbox.Key{} && (entry.State == outbox.Dead || entry.State == outbox.Held)
}

// Critical is the level of health that needs an operator.
const Critical = "critical"

// Health is a verdict on a status.
type Health struct {
	// Level is "ok", "warning" or "critical".
	Level, Summary string
}

// HealthOf says whether events flow, and names the topics that do not.
func (s Scope) HealthOf(status outbox.Status) Health {
	counts := status.Counts
	switch {
	case len(status.Forwarders) == 0 && Backlog(status).N > 0:
		return Health{Critical, "No " + s.Worker() + " is running, and events are waiting."}
	case counts[outbox.Dead].N > 0:
		return Health{Critical, "Dead letters need a retry or a discard." + troubledTopics(status)}
	case troubledTopics(status) != "":
		return Health{"warning", "Some events are held." + troubledTopics(status)}
	case counts[outbox.Held].N > 0:
		return Health{"warning", "Some events are held."}
	case len(status.Forwarders) == 0:
		return Health{"warning", "No " + s.Worker() + " is running."}
	case status.OldestAge > time.Minute:
		return Health{"warning", "Delivery is behind."}
	}
	return Health{"ok", "Events are flowing."}
}

// troubledTopics gives a sentence for each kind of trouble, with a space before it.
func troubledTopics(status outbox.Status) (sentences string) {
	for _, kind := range []struct {
		health    outbox.TopicHealth
		one, many string
	}{
		{outbox.TopicHasDeadLetters, "has dead letters", "have dead letters"},
		{outbox.TopicFailing, "is failing", "are failing"},
		{outbox.TopicSlow, "is slow", "are slow"},
	} {
		var names []string
		for _, topic := range status.Topics {
			if topic.Health == kind.health {
				names = append(names, strconv.Quote(topic.Topic))
			}
		}
		switch len(names) {
		case 0:
		case 1:
			sentences += fmt.Sprintf(" The topic %s %s.", names[0], kind.one)
		case 2:
			sentences += fmt.Sprintf(" The topics %s and %s %s.", names[0], names[1], kind.many)
		default:
			sentences += fmt.Sprintf(" The topics %s, %s and more %s.", names[0], names[1], kind.many)
		}
	}
	return sentences
}
