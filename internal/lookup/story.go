package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// Story is what one source holds of an aggregate.
type Story struct {
	Source Source
	// Entries are in the order of storing. They are the newest delivered events, and the oldest of each other state.
	Entries []outbox.Entry
	// Blockers are the dead and held events that later ones wait for: one at most, or in a group one for each topic.
	Blockers []outbox.Entry
	// Gaps are the states that were not read to their end.
	Gaps []Gap
}

// Gap says where the list of one state goes on.
type Gap struct {
	Filter outbox.Filter
	Cursor int64
	// Full is true if the limit of events was reached. Otherwise the time ran out, and there may be no more.
	Full bool
}

// Stories returns a story for each source, also for those that hold nothing of the aggregate.
func Stories(ctx context.Context, sources []Source, key outbox.Key, limits Limits) ([]Story, error) {
	if key == (outbox.Key{}) {
		return nil, fmt.Errorf("%w: name an aggregate, such as orders/7", outbox.ErrInvalidFilter)
	}
	states := outbox.StoredStates()
	filterOf := func(i int) outbox.Filter {
		state := states[i%len(states)]
		return outbox.Filter{State: state, Key: key, NewestFirst: state == outbox.Delivered}
	}
	pages := make([]outbox.Page, len(sources)*len(states))
	err := inParallel(ctx, len(pages), func(ctx context.Context, i int) (err error) {
		pages[i], err = limits.list(ctx, sources[i/len(states)].Admin, filterOf(i), 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	stories := make([]Story, len(sources))
	for i, page := range pages {
		story := &stories[i/len(states)]
		story.Entries = append(story.Entries, page.Entries...)
		if page.Next != 0 {
			story.Gaps = append(story.Gaps, Gap{filterOf(i), page.Next, len(page.Entries) >= limits.Events})
		}
	}
	for i := range stories {
		stories[i].Source = sources[i]
		stories[i].arrange(key)
	}
	return stories, nil
}

// OnlyOf drops the entries that a filter for a key found only because its empty type or ID matches any.
func OnlyOf(key outbox.Key, entries []outbox.Entry) []outbox.Entry {
	return slices.DeleteFunc(entries, func(e outbox.Entry) bool {
		return key.Type == "" && e.Key.Type != "" || key.ID == "" && e.Key.ID != ""
	})
}

func (s *Story) arrange(key outbox.Key) {
	s.Entries = OnlyOf(key, s.Entries)
	slices.Reverse(s.Entries) // An event that moved during the reads can be in two states. The later one stays.
	slices.SortStableFunc(s.Entries, func(a, b outbox.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	s.Entries = slices.CompactFunc(s.Entries, func(a, b outbox.Entry) bool { return a.Seq == b.Seq && a.ID == b.ID })
	for _, entry := range s.Entries {
		if display.HoldsKey(entry) && !slices.ContainsFunc(s.Blockers, func(b outbox.Entry) bool { return s.Source.sameLine(b, entry) }) {
			s.Blockers = append(s.Blockers, entry)
		}
	}
}

// sameLine reports whether two events keep their order. In a group, each topic has its own.
func (s Source) sameLine(a, b outbox.Entry) bool {
	return a.Key == b.Key && (s.Group == "" || a.Topic == b.Topic)
}

// Behind returns the filter for the events that wait for a blocker.
func (s Source) Behind(blocker outbox.Entry) outbox.Filter {
	filter := outbox.Filter{State: outbox.Waiting, Key: blocker.Key}
	if s.Group != "" {
		filter.Topic = blocker.Topic
	}
	return filter
}

// BlockerOf returns the blocker that an event waits for, or nil.
func (s Story) BlockerOf(entry outbox.Entry) *outbox.Entry {
	for i, blocker := range s.Blockers {
		inLine := entry.State == outbox.Waiting || entry.State == outbox.Pending && !entry.Unordered
		if inLine && s.Source.sameLine(blocker, entry) {
			return &s.Blockers[i]
		}
	}
	return nil
}

// Blockers returns the blocker of each waiting event, or nil where there is none, in the order of entries.
func Blockers(ctx context.Context, source Source, entries []outbox.Entry) ([]*outbox.Entry, error) {
	const candidates = 20 // Unordered events fail too, but block nothing.
	blockers := make([]*outbox.Entry, len(entries))
	err := inParallel(ctx, len(entries), func(ctx context.Context, i int) error {
		if entries[i].State != outbox.Waiting {
			return nil
		}
		story, filter := Story{Source: source}, source.Behind(entries[i])
		for _, filter.State = range outbox.RetryableStates() {
			page, err := source.Admin.List(ctx, filter, 0, candidates)
			if err != nil {
				return err
			}
			story.Entries = append(story.Entries, page.Entries...)
		}
		story.arrange(entries[i].Key)
		blockers[i] = story.BlockerOf(entries[i])
		return nil
	})
	return blockers, err
}
