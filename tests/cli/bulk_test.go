package cli_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/cli"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// afterIncident returns an outbox with dead letters at the positions 1 to 4, and delivered events at 5 to 8.
func afterIncident(t *testing.T, d testenv.Database) testenv.Outbox {
	o := d.Outbox(t)
	messages, _ := testenv.Grid(8, 1)
	require.NoError(t, o.Put(t.Context(), messages...))
	stop := testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
		if m.Key.ID < "4" {
			return outbox.Permanent(errors.New("refused"))
		}
		return nil
	}), outbox.RelayConfig{Retention: time.Hour})
	testenv.AwaitCount(t, o, outbox.Dead, 4)
	testenv.AwaitCount(t, o, outbox.Delivered, 4)
	stop()
	return o
}

func TestBulkCommandsTakeOnlyWhatIsNamed(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := afterIncident(t, d)
		delivered, err := o.Show(t.Context(), outbox.Filter{State: outbox.Delivered})
		require.NoError(t, err)
		id := delivered.ID
		for _, action := range [][]string{{"dead", "discard"}, {"dead", "retry"}, {"purge"}, {"replay"}} {
			for _, args := range [][]string{
				{}, {"--"}, {"--all=false"}, {"--state", "dead"}, {""}, {" "}, {id, ""}, {"--all", id}, {"--all", "--until", "now"},
				{"--aggregate-type", " "}, {"--aggregate-id="}, {"--event-type", "\t"}, {"--since", ""}, {"--until", " "},
				{"--all", "--schema", ""}, {"--all", "--prefix", ""},
			} {
				command(t, exitUsage, "", slices.Concat(action, []string{"--database", d.URL, "--yes"}, args)...)
			}
		}
		require.Equal(t, "Replayed 1 delivered event.\n", command(t, 0, "", "replay", "--database", d.URL, id, id, strings.ToUpper(id)))
		status, err := o.Status(t.Context())
		require.NoError(t, err)
		require.Subset(t, status.Counts, map[outbox.State]outbox.Count{outbox.Dead: {N: 4}, outbox.Delivered: {N: 4}, outbox.Pending: {N: 1}})
	})
}

// slowYes is an operator who agrees after something else has happened.
type slowYes func() error

func (meanwhile slowYes) Read(answer []byte) (int, error) { return copy(answer, "y\n"), meanwhile() }

func TestConfirmationTakesOnlyWhatItCounted(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := afterIncident(t, d)
		exec := func(statement string) error {
			_, err := o.DB.ExecContext(t.Context(), statement)
			return err
		}
		confirm := func(meanwhile string, args ...string) string {
			var output bytes.Buffer
			code := cli.Run(t.Context(), append(args, "--all", "--database", d.URL), slowYes(func() error { return exec(meanwhile) }), &output, &output)
			require.Zero(t, code, &output)
			return output.String()
		}
		require.NoError(t, exec("UPDATE outbox_parked SET state = 'held' WHERE seq IN (1, 4)"))
		require.Equal(t, "Really discard 2 dead events for good? [y/N] Discarded 2 dead events.\n",
			confirm("UPDATE outbox_parked SET state = 'dead'", "dead", "discard"))
		left := decode[[]entryJSON](t, command(t, 0, "", "dead", "list", "--json", "--database", d.URL))
		require.Equal(t, []int64{1, 4}, []int64{left[0].Position, left[1].Position})

		require.Equal(t, "Really purge 4 delivered events for good? [y/N] Purged 3 delivered events.\n",
			confirm("UPDATE outbox_delivered SET id = '018f3a5e-7c1d-7b2a-9f00-0123456789ab' WHERE seq = 6", "purge"))
	})
}

func TestBlankVariableNamesNoOutbox(t *testing.T) {
	for _, variable := range []string{"GORMBOX_PREFIX", "GORMBOX_SCHEMA"} {
		t.Run(variable, func(t *testing.T) {
			d := testenv.NewDatabase(t, testenv.SQLite)
			d.Outbox(t)
			t.Setenv(variable, "")
			command(t, exitUsage, "", "purge", "--all", "--yes", "--database", d.URL)
		})
	}
}
