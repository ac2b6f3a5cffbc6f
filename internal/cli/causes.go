package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

type causeJSON struct {
	State            outbox.State `json:"state"`
	Topic            string       `json:"topic"`
	Cause            string       `json:"cause"`
	Example          string       `json:"example"`
	Events           int64        `json:"events"`
	Estimated        bool         `json:"estimated"`
	OldestAgeSeconds float64      `json:"oldest_age_seconds"`
}

func (a *app) causes() *cobra.Command {
	cmd := &cobra.Command{Use: "causes", Short: "Group dead and held events by topic and error, with the command that retries each group", Args: cobra.NoArgs}
	a.addGroup(cmd)
	cmd.RunE = a.withAdmin(func(ctx context.Context, admin outbox.Admin, _ []string) error {
		causes, err := admin.Causes(ctx)
		if err != nil {
			return err
		}
		if !a.json {
			return a.printCauses(cmd, causes)
		}
		list := []causeJSON{}
		for _, c := range causes {
			list = append(list, causeJSON{c.State, c.Topic, c.Pattern, c.Example, c.Count.N, c.Count.Estimated, c.OldestAge.Seconds()})
		}
		return a.printJSON(list)
	})
	return cmd
}

func (a *app) printCauses(cmd *cobra.Command, causes []outbox.Cause) error {
	if len(causes) == 0 {
		return a.printTable([]string{"No " + a.scope.Events(0, "dead or held") + " have an error."})
	}
	hint := "To retry a line, run its command. For discard or list, put that in the place of retry."
	if a.database != strings.TrimSpace(os.Getenv(variableOf("database"))) { // It is not printed, as it can hold a password.
		hint += " Add your --database."
	}
	rows, commands := [][]string{{"#", "EVENTS", "STATE", "TOPIC", "OLDEST", "ERROR, FOR EXAMPLE"}}, [][]string{nil, {hint}}
	for i, c := range causes {
		number := strconv.Itoa(i + 1)
		rows = append(rows, []string{number, display.Count(c.Count), string(c.State), nameCell(c.Topic), display.Age(c.OldestAge), fmt.Sprintf("%.160s", c.Example)})
		commands = append(commands, []string{"# " + number}, []string{retryCommand(cmd, c.Filter())})
	}
	return a.printTable(append(rows, commands...)...)
}

// retryCommand takes a cause's events, in the same tables and group as cmd.
func retryCommand(cmd *cobra.Command, filter outbox.Filter) string {
	line := "gormbox dead retry"
	for _, name := range []string{"prefix", "schema", "group"} {
		if flag := cmd.Flag(name); flag.Changed {
			line += " --" + name + " " + shellWord(flag.Value.String())
		}
	}
	return fmt.Sprintf("%s --state %s --topic %s --cause %s", line, filter.State, shellWord(filter.Topic), shellWord(filter.Cause))
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord quotes any text as one argument for a POSIX shell, in printable characters.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if display.Line(text) == text {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := "$'"
	for _, b := range []byte(text) {
		if plainWord.Match([]byte{b}) {
			word += string(rune(b))
		} else {
			word += fmt.Sprintf(`\%03o`, b)
		}
	}
	return word + "'"
}
