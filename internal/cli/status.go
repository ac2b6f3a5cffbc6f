package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

func (a *app) status() *cobra.Command {
	var (
		maxAge              time.Duration
		maxPending, maxDead int64
	)
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the counts, the oldest event's age, the topics' health and the forwarders",
		Example: "  gormbox status --max-age 1m --max-dead 0   # exits with 3 if either is exceeded",
		Args:    cobra.NoArgs,
	}
	cmd.RunE = a.withStore(func(ctx context.Context, store *dialects.Store, _ []string) error {
		status, err := store.Status(ctx)
		if err != nil {
			return err
		}
		if err := a.printStatus(status); err != nil {
			return err
		}
		over := func(flag string, value, limit int64) error {
			if given := cmd.Flag(flag); given.Changed && value > limit {
				return exitError{fmt.Errorf("over the threshold --%s %s", flag, given.Value), exitUnhealthy}
			}
			return nil
		}
		return errors.Join(over("max-age", int64(status.OldestAge), int64(maxAge)),
			over("max-pending", status.Counts[outbox.Pending].N, maxPending), over("max-dead", status.Counts[outbox.Dead].N, maxDead))
	})
	cmd.Flags().Var((*duration)(&maxAge), "max-age", "fail if the oldest undelivered event is older")
	cmd.Flags().Int64Var(&maxPending, "max-pending", 0, "fail if more events are pending")
	cmd.Flags().Int64Var(&maxDead, "max-dead", 0, "fail if there are more dead letters")
	return cmd
}

type forwarderJSON struct {
	Name       string `json:"name"`
	Partitions []int  `json:"partitions"`
}

func (a *app) printStatus(status outbox.Status) error {
	health := display.HealthOf(status)
	if a.json {
		return a.printJSON(statusJSON(status, health))
	}
	var rows [][]string
	for _, state := range outbox.States() {
		rows = append(rows, []string{string(state), display.Count(status.Counts[state])})
		if status.Counts[state].Estimated {
			rows[len(rows)-1][1] += " (estimate)"
		}
	}
	if status.OldestAge > 0 {
		rows = append(rows, []string{"oldest", display.Age(status.OldestAge)})
	}
	rows = append(rows, topicRows(status)...)
	rows = append(rows, nil, []string{"FORWARDER", "PARTITIONS"})
	for _, name := range status.Forwarders {
		rows = append(rows, []string{name, strconv.Itoa(status.Owned(name))})
	}
	if free := status.Owned(""); free > 0 {
		rows = append(rows, []string{"(none)", strconv.Itoa(free)})
	}
	if status.Counts[outbox.Dead].N > 0 {
		health.Summary += " See: gormbox dead list"
	} else if status.Counts[outbox.Held].N > 0 {
		health.Summary += " See: gormbox dead list --state held"
	}
	return a.printTable(append([][]string{{health.Summary}, nil}, rows...)...)
}

// topicRows returns a table of the topics, after an empty line.
func topicRows(status outbox.Status) [][]string {
	if len(status.Topics) == 0 {
		return nil
	}
	header := []string{"TOPIC", "HEALTH"}
	for _, state := range outbox.UndeliveredStates() {
		header = append(header, strings.ToUpper(string(state)))
	}
	rows := [][]string{nil, append(header, "OLDEST", "LAST ERROR")}
	for _, topic := range status.Topics {
		row := []string{topic.Topic, string(topic.Health)}
		for _, state := range outbox.UndeliveredStates() {
			row = append(row, display.Count(topic.Counts[state]))
		}
		rows = append(rows, append(row, display.Age(topic.OldestAge), fmt.Sprintf("%.160s", topic.LastError)))
	}
	if status.MoreTopics > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", status.MoreTopics)})
	}
	return rows
}

// countsJSON has a member for each state, and lists those that are estimates.
func countsJSON(counts map[outbox.State]outbox.Count, states []outbox.State) map[string]any {
	out, estimated := map[string]any{}, []outbox.State{}
	for _, state := range states {
		out[string(state)] = counts[state].N
		if counts[state].Estimated {
			estimated = append(estimated, state)
		}
	}
	out["estimated"] = estimated
	return out
}

func topicsJSON(topics []outbox.TopicStatus) []map[string]any {
	list := []map[string]any{}
	for _, topic := range topics {
		out := countsJSON(topic.Counts, outbox.UndeliveredStates())
		out["topic"], out["health"], out["last_error"] = topic.Topic, topic.Health, topic.LastError
		out["oldest_age_seconds"] = topic.OldestAge.Seconds()
		list = append(list, out)
	}
	return list
}

// statusJSON has a member for each state, beside the fixed ones.
func statusJSON(status outbox.Status, health display.Health) map[string]any {
	out := countsJSON(status.Counts, outbox.States())
	out["health"], out["summary"] = health.Level, health.Summary
	out["oldest_age_seconds"], out["unowned_partitions"] = status.OldestAge.Seconds(), status.Owned("")
	out["topics"], out["more_topics"] = topicsJSON(status.Topics), status.MoreTopics
	forwarders := []forwarderJSON{}
	for _, name := range status.Forwarders {
		forwarder := forwarderJSON{name, []int{}}
		for _, partition := range status.Partitions {
			if partition.Owner == name {
				forwarder.Partitions = append(forwarder.Partitions, partition.Partition)
			}
		}
		forwarders = append(forwarders, forwarder)
	}
	out["forwarders"] = forwarders
	return out
}
