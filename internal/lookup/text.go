package lookup

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

// MaxSlashes bounds the ways to split a text into a type and an ID.
const MaxSlashes = 4

// Keys returns the aggregates that a text such as "orders/D-137" can name, exactly as typed first.
// There can be several: a type and an ID can both hold a slash, and people add spaces and change the case.
func Keys(text string) (keys []outbox.Key) {
	plain := tidy(text)
	if words := strings.Fields(plain); len(words) == 2 && !strings.Contains(plain, "/") {
		plain = words[0] + "/" + words[1]
	}
	keys = splits(text)
	for _, key := range splits(plain) {
		for _, kind := range cases(strings.TrimSpace(key.Type)) {
			for _, id := range cases(strings.TrimSpace(key.ID)) {
				keys = append(keys, outbox.Key{Type: kind, ID: id})
			}
		}
	}
	return slices.DeleteFunc(unique(keys), func(key outbox.Key) bool { return key == outbox.Key{} })
}

func splits(text string) (keys []outbox.Key) {
	for i, r := range text {
		if r == '/' && len(keys) < MaxSlashes {
			keys = append(keys, outbox.Key{Type: text[:i], ID: text[i+1:]})
		}
	}
	return keys
}

// tidy drops the spaces and quotes around a pasted text, and undoes the escapes that lists print.
func tidy(text string) string {
	text = strings.TrimSpace(strings.Trim(strings.TrimSpace(text), "\"'`"))
	if unescaped, err := strconv.Unquote(`"` + text + `"`); err == nil {
		return unescaped
	}
	return text
}

func cases(text string) []string {
	return unique([]string{text, strings.ToLower(text), strings.ToUpper(text)})
}

// readings returns the filters, without a state, for all that a text can mean.
func readings(text string) (filters []outbox.Filter) {
	plain := tidy(text)
	if plain == "" {
		return nil
	}
	filters = []outbox.Filter{{ID: plain}}
	for _, key := range Keys(text) {
		filters = append(filters, outbox.Filter{Key: key})
	}
	for _, id := range append(cases(plain), text) {
		filters = append(filters, outbox.Filter{Key: outbox.Key{ID: id}})
	}
	return unique(append(filters, outbox.Filter{TypeOrTopic: plain}, outbox.Filter{TypeOrTopic: strings.ToLower(plain)}))
}

// spellingIn returns how an event spells a text that differs from its type, topic or aggregate only in case, or "".
func spellingIn(entry outbox.Entry, text string) string {
	plain := tidy(text)
	for _, name := range []string{entry.EventType, entry.Topic} {
		if name != plain && strings.EqualFold(name, plain) {
			return name
		}
	}
	for _, key := range splits(plain) {
		kind := strings.TrimSpace(key.Type)
		if kind != entry.Key.Type && strings.EqualFold(kind, entry.Key.Type) {
			return entry.Key.Type + "/" + key.ID
		}
	}
	return ""
}

func unique[T comparable](values []T) (kept []T) {
	for _, value := range values {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}
