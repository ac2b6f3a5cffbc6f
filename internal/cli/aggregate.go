package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

type storyJSON struct {
	AggregateType string      `json:"aggregate_type"`
	AggregateID   string      `json:"aggregate_id"`
	Group         string      `json:"group,omitempty"`
	Events        []entryJSON `json:"events"`
	Blockers      []entryJSON `json:"blockers"`
}

func (a *app) aggregate() *cobra.Command {
	return a.asLookup(&cobra.Command{
		Use: "aggregate TYPE/ID", Short: "Show an aggregate's events in order, and what blocks them, in the outbox and each group",
		Example: "  gormbox aggregate orders/D-137",
	}, 100, a.showAggregate)
}

// showAggregate shows each aggregate that the text can name.
func (a *app) showAggregate(ctx context.Context, sources []lookup.Source, text string, limits lookup.Limits) (err error) {
	keys := lookup.Keys(text)
	if len(keys) == 0 {
		return usageError("write the aggregate as the lists print it, such as orders/7; gormbox find takes an ID alone")
	}
	var (
		more, timedOut bool
		rows           [][]string
		list           = []storyJSON{}
	)
	for _, key := range keys {
		stories, err := lookup.Stories(ctx, sources, key, limits)
		if err != nil {
			return err
		}
		for _, story := range stories {
			for _, gap := range story.Gaps {
				more, timedOut = more || gap.Full, timedOut || !gap.Full
			}
			if len(story.Entries) > 0 {
				list, rows = append(list, jsonOfStory(key, story)), append(rows, storyRows(key, story)...)
			}
		}
	}
	switch {
	case a.json:
		err = a.printJSON(map[string]any{"aggregates": list, "more": more, "timed_out": timedOut})
	case len(rows) > 0:
		err = a.printTable(rows[1:]...)
	}
	return errors.Join(err, a.endLookup(text, len(list) > 0, more, timedOut))
}

func jsonOfStory(key outbox.Key, story lookup.Story) storyJSON {
	out := storyJSON{AggregateType: key.Type, AggregateID: key.ID, Group: story.Source.Group, Blockers: []entryJSON{}}
	for _, e := range story.Entries {
		event := jsonOf(e)
		if blocker := story.BlockerOf(e); blocker != nil {
			event.BlockedBy = blocker.ID
		}
		out.Events = append(out.Events, event)
	}
	for _, blocker := range story.Blockers {
		out.Blockers = append(out.Blockers, jsonOf(blocker))
	}
	return out
}

// storyRows returns a heading, the blockers and a table of the events, after an empty line.
func storyRows(key outbox.Key, story lookup.Story) [][]string {
	rows := [][]string{nil, {display.Key(key) + " in the " + placeOf(story.Source.Scope)}}
	for _, blocker := range story.Blockers {
		line := fmt.Sprintf("Blocked by the %s event %s", blocker.State, blocker.ID)
		if blocker.LastError != "" {
			line += fmt.Sprintf(": %.500s", blocker.LastError)
		}
		rows = append(rows, []string{line})
	}
	rows = append(rows, []string{"STATE", "ID", "EVENT", "TOPIC", "STORED", "ATTEMPTS", "NOTE"})
	for _, e := range story.Entries {
		rows = append(rows, []string{
			story.Source.State(e.State), e.ID, nameCell(e.EventType), nameCell(e.Topic), display.Time(e.StoredAt), fmt.Sprint(e.Attempts), noteOn(e, story),
		})
	}
	return rows
}

// noteOn says why an event is where it is.
func noteOn(e outbox.Entry, story lookup.Story) string {
	blocker := story.BlockerOf(e)
	switch {
	case blocker != nil:
		return "behind " + blocker.ID
	case e.State == outbox.Delivered:
		return "at " + display.Time(e.ProcessedAt)
	case e.State == outbox.Delayed:
		return "due at " + display.Time(e.DueAt)
	}
	return fmt.Sprintf("%.100s", e.LastError)
}
