package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// criteria is the filter of a list as it was typed, and as it travels in links and forms.
type criteria struct {
	State                  outbox.State
	Key                    outbox.Key
	ID, Name, Topic, Cause string
	Since, Until           string
}

func criteriaOf(values url.Values) criteria {
	return criteria{
		State: outbox.State(strings.ToLower(values.Get("state"))),
		Key:   outbox.Key{Type: values.Get("type"), ID: values.Get("key")},
		ID:    strings.TrimSpace(values.Get("id")), Name: strings.TrimSpace(values.Get("name")),
		Topic: values.Get("topic"), Cause: values.Get("cause"),
		Since: strings.TrimSpace(values.Get("since")), Until: strings.TrimSpace(values.Get("until")),
	}
}

// criteriaFor takes a filter without times.
func criteriaFor(f outbox.Filter) criteria {
	return criteria{State: f.State, Key: f.Key, ID: f.ID, Name: f.TypeOrTopic, Topic: f.Topic, Cause: f.Cause}
}

func (c criteria) values() url.Values {
	return url.Values{
		"state": {string(c.State)}, "type": {c.Key.Type}, "key": {c.Key.ID}, "id": {c.ID}, "name": {c.Name},
		"topic": {c.Topic}, "cause": {c.Cause}, "since": {c.Since}, "until": {c.Until},
	}
}

// Field packs the criteria into one value of a form. A browser would change the line breaks and invalid bytes of plain ones.
func (c criteria) Field() string { return c.values().Encode() }

// criteriaIn unpacks a form's field. A part that got lost must not widen it.
func criteriaIn(form url.Values) (criteria, error) {
	values, err := url.ParseQuery(form.Get("filter"))
	c := criteriaOf(values)
	if err != nil || len(form["filter"]) != 1 || c.Field() != form.Get("filter") {
		return criteria{}, errIncompleteForm
	}
	return c, nil
}

// criterion is a part of the criteria that comes from a link, and has no box to type in.
type criterion struct{ Name, Label, Value string }

// Fixed lists those that are set.
func (c criteria) Fixed() (set []criterion) {
	for _, part := range []criterion{
		{"type", "Aggregate type", c.Key.Type}, {"key", "Aggregate ID", c.Key.ID}, {"id", "Event ID", c.ID},
		{"topic", "Topic", c.Topic}, {"cause", "Error like", c.Cause},
	} {
		if part.Value != "" {
			set = append(set, part)
		}
	}
	return set
}

// Text is what to put in the search box for the same events in other states.
func (c criteria) Text() string {
	if c.Key.Type != "" {
		return c.Key.Type + "/" + c.Key.ID
	}
	return cmp.Or(c.ID, c.Key.ID, c.Name, c.Topic)
}

func (c criteria) filter() (outbox.Filter, error) {
	since, sinceErr := timeIn("From", c.Since)
	until, untilErr := timeIn("Until", c.Until)
	err := cmp.Or(sinceErr, untilErr)
	if err == nil && !until.IsZero() && !since.Before(until) {
		err = errors.New(`"From" must be earlier than "Until"`)
	}
	if err != nil {
		return outbox.Filter{}, problem{http.StatusBadRequest, err.Error() + "."}
	}
	return outbox.Filter{
		State: c.State, Key: c.Key, ID: c.ID, TypeOrTopic: c.Name, Topic: c.Topic, Cause: c.Cause,
		Since: since, Until: until, NewestFirst: c.State == outbox.Delivered,
	}, nil
}

func timeIn(label, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	parsed, err := display.ParseTime(text)
	if err != nil {
		return parsed, fmt.Errorf("%q cannot be read: %w", label, err)
	}
	return parsed, nil
}

// List links to the events of a state that meet the criteria.
func (s scope) List(c criteria, state outbox.State) template.URL {
	if state != c.State && !slices.Contains(outbox.RetryableStates(), state) {
		c.Cause = ""
	}
	c.State = state
	values := c.values()
	values.Set("view", "events")
	return s.link(values)
}
