package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
		Use:   "status",
		Short: "Show the counts, the oldest event's age, the topics' health, the forwarders and the consumer groups",
		Example: "  gormbox status --max-age 1m --max-dead 0   # exits with 3 if the outbox or a group exceeds either\n" +
			"  gormbox status --group books",
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.withStore(func(ctx context.Context, store *dialects.Store, _ []string) error {
		status, groups, err := a.readStatus(ctx, store)
		if err != nil {
			return err
		}
		if err := a.printStatus(status, groups); err != nil {
			return err
		}
		var exceeded []error
		for _, s := range append([]scopedStatus{status}, groups...) {
			exceeded = append(exceeded,
				overThreshold(cmd.Flag("max-age"), s.scope, s.OldestAge > maxAge),
				overThreshold(cmd.Flag("max-pending"), s.scope, s.Counts[outbox.Pending].N > maxPending),
				overThreshold(cmd.Flag("max-dead"), s.scope, s.Counts[outbox.Dead].N > maxDead))
		}
		return errors.Join(exceeded...)
	})
	a.addGroup(cmd)
	cmd.Flags().Var((*duration)(&maxAge), "max-age", "fail if the oldest undelivered event is older")
	cmd.Flags().Int64Var(&maxPending, "max-pending", 0, "fail if more events are pending")
	cmd.Flags().Int64Var(&maxDead, "max-dead", 0, "fail if there are more dead letters")
	return cmd
}

// readStatus returns the status of the group of --group, or else those of the outbox and of all groups.
func (a *app) readStatus(ctx context.Context, store *dialects.Store) (status scopedStatus, groups []scopedStatus, _ error) {
	admin, err := a.admin(ctx, store)
	if err != nil {
		return status, nil, err
	}
	status.scope = a.scope
	status.Status, err = admin.Status(ctx)
	if err == nil && a.scope.Group == "" {
		groups, err = groupStatuses(ctx, store)
	}
	return status, groups, err
}

func overThreshold(flag *pflag.Flag, in display.Scope, exceeded bool) error {
	if !flag.Changed || !exceeded {
		return nil
	}
	err := fmt.Errorf("over the threshold --%s %s", flag.Name, flag.Value)
	if in.Group != "" {
		err = fmt.Errorf("the group %s is %w", in.Group, err)
	}
	return exitError{err, exitUnhealthy}
}

type forwarderJSON struct {
	Name       string `json:"name"`
	Partitions []int  `json:"partitions"`
}

func (a *app) printStatus(status scopedStatus, groups []scopedStatus) error {
	if a.json {
		return a.printJSON(statusJSON(status, groups))
	}
	var rows [][]string
	for _, state := range outbox.States() {
		rows = append(rows, []string{status.scope.State(state), display.Count(status.Counts[state])})
		if status.Counts[state].Estimated {
			rows[len(rows)-1][1] += " (estimate)"
		}
	}
	if status.OldestAge > 0 {
		rows = append(rows, []string{"oldest", display.Age(status.OldestAge)})
	}
	rows = append(rows, topicRows(status.Status)...)
	rows = append(rows, nil, []string{strings.ToUpper(status.scope.Worker()), "PARTITIONS"})
	for _, name := range status.Forwarders {
		rows = append(rows, []string{name, strconv.Itoa(status.Owned(name))})
	}
	if free := status.Owned(""); free > 0 {
		rows = append(rows, []string{"(none)", strconv.Itoa(free)})
	}
	return a.printTable(slices.Concat([][]string{{verdict(status)}}, groupVerdict(groups), [][]string{nil}, rows, groupRows(groups))...)
}

// verdict sums a status up, and names the command that shows more.
func verdict(status scopedStatus) string {
	summary, list := status.health().Summary, " See: gormbox dead list"
	if status.scope.Group != "" {
		list += " --group " + status.scope.Group
	}
	switch {
	case status.Counts[outbox.Dead].N > 0:
		return summary + list
	case status.Counts[outbox.Held].N > 0:
		return summary + list + " --state held"
	}
	return summary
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
		row := []string{nameCell(topic.Topic), string(topic.Health)}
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

// statusJSON has a member for each state, beside the fixed ones. A group's has the same, so that one script reads both.
func statusJSON(status scopedStatus, groups []scopedStatus) map[string]any {
	out, health := countsJSON(status.Counts, outbox.States()), status.health()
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
	if status.scope.Group != "" {
		out["group"] = status.scope.Group
		return out
	}
	list := []map[string]any{}
	for _, group := range groups {
		list = append(list, statusJSON(group, nil))
	}
	out["groups"] = list
	return out
}
