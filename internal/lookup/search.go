package lookup

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	"github.com/gormbox/gormbox/outbox"
)

// spellingSample is how many of each state's newest events show how names are spelled.
const spellingSample = 200

// searchOrder puts first what a person on call looks for.
var searchOrder = []outbox.State{outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Pending, outbox.Delivered}

// Result is what a search has found.
type Result struct {
	// Matches are in the order of their sources, with failed events first. No event is in two.
	Matches []Match
	// Resume is empty if the search has looked everywhere. Otherwise [Search] goes on from it.
	Resume string
}

// Match is the newest events of one source and state that fit one meaning of the text.
type Match struct {
	Source Source
	// Filter lists these events and, if More is true, older ones.
	Filter  outbox.Filter
	Entries []outbox.Entry
	More    bool
}

// progress is how far a search has got. Its probes are numbered, and the same text and sources give the same ones.
type progress struct {
	// Spelling is the text as stored events spell it, if that differs.
	Spelling string `json:"s,omitempty"`
	Probes   int    `json:"n"`
	// The probes from Started on have not begun. The earlier ones are done, unless they have a cursor.
	Started int           `json:"i"`
	Cursors map[int]int64 `json:"c,omitempty"`
}

// Search looks in all states for an event ID, an aggregate, an aggregate's ID, an event type or a topic.
// resume is empty, or that of the last result for the same text. With any other, the search starts over.
func Search(ctx context.Context, sources []Source, text, resume string, limits Limits) (Result, error) {
	before, resumed := decodeProgress(resume)
	if !resumed {
		var err error
		before.Spelling, err = storedSpelling(ctx, sources[0], text)
		if err != nil {
			return Result{}, err
		}
	}
	probes := probesOf(sources, unique(append(readings(text), readings(before.Spelling)...)))
	if before.Probes != len(probes) {
		before = progress{Spelling: before.Spelling}
	}
	var open []int
	for i := range probes {
		if _, begun := before.Cursors[i]; begun || i >= before.Started {
			open = append(open, i)
		}
	}
	pages := make([]*outbox.Page, len(probes))
	err := inParallel(ctx, len(open), func(ctx context.Context, turn int) error {
		if turn >= queriesAtOnce && limits.expired() { // The first ones always run, so that each call gets further.
			return nil
		}
		i := open[turn]
		page, err := limits.list(ctx, probes[i].Source.Admin, probes[i].Filter, before.Cursors[i])
		pages[i] = &page
		if errors.Is(err, outbox.ErrInvalidFilter) { // This store cannot hold such a text, as an ID that is no UUID.
			return nil
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	after := progress{Spelling: before.Spelling, Probes: len(probes), Started: before.Started, Cursors: map[int]int64{}}
	for _, i := range open {
		if pages[i] != nil {
			after.Started = max(after.Started, i+1)
		}
	}
	for _, i := range open {
		switch page := pages[i]; {
		case page != nil:
			probes[i].Entries, probes[i].More = page.Entries, page.Next != 0 && len(page.Entries) >= limits.Events
			if page.Next != 0 && !probes[i].More {
				after.Cursors[i] = page.Next
			}
		case i < after.Started:
			after.Cursors[i] = before.Cursors[i]
		}
	}
	return Result{matchesOf(probes), after.encode()}, nil
}

// probesOf returns an empty match for each query. Those that an index serves come first, so that a long scan cannot use up their time.
func probesOf(sources []Source, filters []outbox.Filter) []Match {
	var indexed, scans []Match
	for _, source := range sources {
		for _, state := range searchOrder {
			for _, filter := range filters {
				filter.State, filter.NewestFirst = state, true
				if filter.TypeOrTopic != "" || state == outbox.Pending || state == outbox.Delayed {
					scans = append(scans, Match{Source: source, Filter: filter})
				} else {
					indexed = append(indexed, Match{Source: source, Filter: filter})
				}
			}
		}
	}
	return append(indexed, scans...)
}

func matchesOf(probes []Match) (matches []Match) {
	type identity struct {
		group string
		mark  outbox.Mark
	}
	seen := map[identity]bool{}
	for _, probe := range probes {
		probe.Entries = slices.DeleteFunc(probe.Entries, func(entry outbox.Entry) bool {
			id := identity{probe.Source.Group, outbox.MarkOf(entry.Seq, entry.ID)}
			repeated := seen[id]
			seen[id] = true
			return repeated
		})
		if len(probe.Entries) > 0 {
			matches = append(matches, probe)
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(cmp.Compare(a.Source.Group, b.Source.Group),
			cmp.Compare(slices.Index(searchOrder, a.Filter.State), slices.Index(searchOrder, b.Filter.State)))
	})
	return matches
}

// storedSpelling finds "OrderPaid" for "orderpaid". The store compares exactly, so the newest events have to tell.
func storedSpelling(ctx context.Context, source Source, text string) (string, error) {
	spellings := make([]string, len(searchOrder))
	err := inParallel(ctx, len(searchOrder), func(ctx context.Context, i int) error {
		page, err := source.Admin.List(ctx, outbox.Filter{State: searchOrder[i], NewestFirst: true}, 0, spellingSample)
		for _, entry := range page.Entries {
			spellings[i] = cmp.Or(spellings[i], spellingIn(entry, text))
		}
		return err
	})
	return cmp.Or(spellings...), err
}

func (p progress) encode() string {
	if p.Started == p.Probes && len(p.Cursors) == 0 {
		return ""
	}
	data, _ := json.Marshal(p) // These types cannot fail.
	return base64.RawURLEncoding.EncodeToString(data)
}

func decodeProgress(text string) (p progress, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(data, &p) != nil {
		return progress{}, false
	}
	return p, true
}
