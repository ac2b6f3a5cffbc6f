package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

func (a *app) dead() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dead", Short: "List, show, retry and discard dead letters and other stuck events",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.list(), a.causes(), a.show(), a.bulk(bulkAction{
		verb: "retry", past: "Queued for another attempt:", short: "Try events again, and then those that wait behind them",
		states: outbox.RetryableStates(), apply: outbox.Admin.Retry,
	}), a.bulk(bulkAction{
		verb: "discard", past: "Discarded", short: "Give events up, and let those behind them go on; an ID is found in any undelivered state",
		states: outbox.DiscardableStates(), apply: outbox.Admin.Discard, destroys: true,
		// In the order that an event can move, so that none slips past.
		statesByID: []outbox.State{outbox.Delayed, outbox.Pending, outbox.Waiting, outbox.Held, outbox.Dead},
	}))
	return cmd
}

// maxPage is the most events that a store lists at once.
const maxPage = 10_000

type entryJSON struct {
	Group         string            `json:"group,omitempty"`
	ID            string            `json:"id"`
	Position      int64             `json:"position"`
	State         outbox.State      `json:"state"`
	EventType     string            `json:"event_type"`
	AggregateType string            `json:"aggregate_type"`
	AggregateID   string            `json:"aggregate_id"`
	Topic         string            `json:"topic"`
	ContentType   string            `json:"content_type"`
	StoredAt      time.Time         `json:"stored_at"`
	DueAt         time.Time         `json:"due_at,omitzero"`
	ProcessedAt   time.Time         `json:"processed_at,omitzero"`
	Attempts      int               `json:"attempts"`
	Error         string            `json:"error,omitempty"`
	BlockedBy     string            `json:"blocked_by,omitempty"`
	Waiting       *int64            `json:"waiting,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	Payload       *string           `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
}

func jsonOf(e outbox.Entry) entryJSON {
	return entryJSON{
		ID: e.ID, Position: e.Seq, State: e.State, EventType: e.EventType, AggregateType: e.Key.Type, AggregateID: e.Key.ID, Topic: e.Topic,
		ContentType: e.ContentType, StoredAt: e.StoredAt, DueAt: e.DueAt, ProcessedAt: e.ProcessedAt, Attempts: e.Attempts, Error: e.LastError,
	}
}

func (a *app) list() *cobra.Command {
	var (
		limit  int
		after  int64
		newest bool
	)
	cmd := &cobra.Command{Use: "list", Short: "List dead letters, or the events of another state, oldest first", Args: cobra.NoArgs}
	chosen := a.addFilter(cmd, outbox.Dead, outbox.Held, outbox.Waiting, outbox.Delayed, outbox.Pending, outbox.Delivered)
	cmd.Flags().IntVar(&limit, "limit", 100, "the most events to list, up to 10,000")
	cmd.Flags().BoolVar(&newest, "newest", false, "list the newest first")
	cmd.Flags().Int64Var(&after, "after", 0, "start after this position")
	cmd.RunE = a.withAdmin(func(ctx context.Context, admin outbox.Admin, _ []string) error {
		filter, err := chosen()
		if err != nil {
			return err
		}
		filter.NewestFirst = newest
		listed, rows := []entryJSON{}, [][]string{{"ID", "EVENT", "AGGREGATE", "STORED", "ATTEMPTS", "ERROR"}}
		for more := true; more; more = after != 0 && len(listed) < limit {
			page, err := admin.List(ctx, filter, after, limit-len(listed))
			if err != nil {
				return err
			}
			after = page.Next
			for _, e := range page.Entries {
				listed = append(listed, jsonOf(e))
				rows = append(rows, []string{e.ID, e.EventType, display.Key(e.Key), display.Time(e.StoredAt), strconv.Itoa(e.Attempts), fmt.Sprintf("%.100s", e.LastError)})
			}
		}
		if after != 0 {
			defer fmt.Fprintf(a.stderr, "There may be more: add --after %d\n", after)
		}
		if a.json {
			return a.printJSON(listed)
		}
		if len(listed) == 0 {
			rows = [][]string{{"No " + a.scope.Events(0, filter.State) + "."}}
		}
		return a.printTable(rows...)
	})
	return cmd
}

func (a *app) show() *cobra.Command {
	var payloadTo name
	cmd := &cobra.Command{
		Use: "show EVENT_ID", Short: "Show an event of any state, with its error and payload", Args: cobra.ExactArgs(1),
		RunE: a.withAdmin(func(ctx context.Context, admin outbox.Admin, args []string) error {
			if blank(args[0]) {
				return usageError("the event ID is empty")
			}
			e, err := admin.Show(ctx, outbox.Filter{ID: args[0]})
			if err == nil && payloadTo != "" {
				return a.writePayload(e, string(payloadTo))
			}
			var waiting outbox.Count
			if err == nil && display.HoldsKey(e) {
				waiting, err = admin.Count(ctx, outbox.Filter{State: outbox.Waiting, Key: e.Key})
			}
			if err != nil {
				return err
			}
			return a.printEntry(e, waiting)
		}),
	}
	a.addGroup(cmd)
	cmd.Flags().Var(&payloadTo, "payload", "write only the payload, byte for byte, to a new `FILE`, or to the standard output for -")
	return cmd
}

func (a *app) printEntry(e outbox.Entry, waiting outbox.Count) error {
	if a.json {
		out := jsonOf(e)
		out.Metadata, out.Waiting, out.PayloadBase64 = e.Metadata, &waiting.N, e.Payload
		if utf8.Valid(e.Payload) {
			text := string(e.Payload)
			out.Payload, out.PayloadBase64 = &text, nil
		}
		return a.printJSON(out)
	}
	rows := slices.DeleteFunc([][]string{
		{"id", e.ID}, {"group", a.scope.Group}, {"state", a.scope.State(e.State)}, {"event", e.EventType}, {"aggregate", display.Key(e.Key)}, {"topic", quoteUnclear(e.Topic)},
		{"stored", display.Time(e.StoredAt)}, {"due", display.Time(e.DueAt)}, {a.scope.State(outbox.Delivered), display.Time(e.ProcessedAt)},
		{"attempts", strconv.Itoa(e.Attempts)}, {"error", e.LastError}, {"waiting behind", display.Count(waiting)}, {"content type", e.ContentType},
	}, func(row []string) bool { return row[1] == "" })
	for _, name := range slices.Sorted(maps.Keys(e.Metadata)) {
		rows = append(rows, []string{"metadata", name + " = " + e.Metadata[name]})
	}
	if err := a.printTable(rows...); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "\n%s\n", payloadText(e.Payload))
	return err
}
