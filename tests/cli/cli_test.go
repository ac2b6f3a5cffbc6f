package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/cli"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// The exit codes that the manual promises.
const (
	exitFailure   = 1
	exitUsage     = 2
	exitUnhealthy = 3
	exitNotFound  = 4
)

// entryJSON is what a script reads of an event.
type entryJSON struct {
	ID            string  `json:"id"`
	Position      int64   `json:"position"`
	Payload       *string `json:"payload"`
	PayloadBase64 []byte  `json:"payload_base64"`
}

// command runs gormbox in this process, checks its exit code, and returns all its output.
func command(t *testing.T, wantCode int, stdin string, args ...string) string {
	t.Helper()
	var output bytes.Buffer
	require.Equal(t, wantCode, cli.Run(t.Context(), args, strings.NewReader(stdin), &output, &output), "%v: %s", args, &output)
	return output.String()
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.NewDecoder(strings.NewReader(text)).Decode(&value), text)
	return value
}

func TestInspectAndRepair(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		gormbox := func(code int, stdin string, args ...string) string {
			t.Helper()
			return command(t, code, stdin, append(args, "--database", d.URL)...)
		}
		require.Contains(t, gormbox(0, "", "migrate", "--print"), "CREATE TABLE")
		gormbox(0, "", "migrate")
		require.Contains(t, gormbox(exitFailure, "", "status", "--prefix", "other_"), "gormbox migrate")

		const payload = "{\"n\":9007199254740993,\"s\":\"\x1b[2J\u009b\"}"
		o := d.Outbox(t)
		messages, _ := testenv.Grid(3, 2)
		messages[0].Payload, messages[1].Payload = []byte(payload), []byte("\xff")
		require.NoError(t, o.Put(t.Context(), messages...))
		require.Contains(t, gormbox(exitUnhealthy, "", "status", "--max-pending", "5"), "No forwarder is running")
		testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
			if len(m.Payload) > 1 || m.Payload[0] == 0xff {
				return outbox.Permanent(errors.New("\x1b]0;title\a"))
			}
			return nil
		}), outbox.RelayConfig{Retention: time.Hour})
		testenv.AwaitCount(t, o, outbox.Pending, 0)

		dead := decode[[]entryJSON](t, gormbox(0, "", "dead", "list", "--json"))
		require.Len(t, dead, 2)
		require.Contains(t, gormbox(0, "", "dead", "list", "--limit", "1"), "--after")
		for _, args := range [][]string{{"dead", "list"}, {"dead", "show", dead[0].ID}, {"dead", "show", dead[0].ID, "--json"}} {
			require.False(t, strings.ContainsAny(gormbox(0, "", args...), "\x1b\a\u009b"), args)
		}
		require.Equal(t, payload, *decode[entryJSON](t, gormbox(0, "", "dead", "show", strings.ToUpper(dead[0].ID), "--json")).Payload)
		require.Equal(t, []byte("\xff"), decode[entryJSON](t, gormbox(0, "", "dead", "show", dead[1].ID, "--json")).PayloadBase64)
		gormbox(exitNotFound, "", "dead", "retry", "018f3a5e-7c1d-7b2a-9f00-0123456789ab")

		gormbox(exitUsage, "y\n", "dead", "discard")
		gormbox(exitUsage, "", "dead", "discard", "--yes", "--aggregate-id", "")
		gormbox(exitUsage, "", "dead", "discard", "--yes", "")
		gormbox(exitFailure, "", "dead", "discard", "--all")
		require.Equal(t, "Would discard 2 dead events.\n", gormbox(0, "", "dead", "discard", "--dry-run"))
		require.Contains(t, gormbox(0, " Y\r\n", "dead", "discard", dead[0].ID), "Discarded 1 dead event.")
		testenv.AwaitCount(t, o, outbox.Delivered, 3)

		require.Equal(t, "Replayed 2 delivered events.\n", gormbox(0, "", "replay", "--aggregate-id", "2", "--since", "1 hour ago"))
		require.Equal(t, "Purged 0 delivered events.\n", gormbox(0, "", "purge", "--until", "7d"))
		require.Equal(t, "Purged 3 delivered events.\n", gormbox(0, "", "purge", "--yes", "--all"))
	})
}

func TestUsage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "app.db")
	require.Contains(t, command(t, exitUsage, "", "status"), "GORMBOX_DATABASE")
	t.Setenv("GORMBOX_DATABASE", "sqlite:"+file)
	require.Contains(t, command(t, exitFailure, "", "status"), "no such file")
	command(t, 0, "", "migrate")
	t.Setenv("GORMBOX_JSON", "true")
	require.Subset(t, decode[map[string]any](t, command(t, 0, "", "status")), map[string]any{"pending": 0.0, "dead": 0.0})
	command(t, exitUsage, "", "dead", "lsit")
	command(t, exitUsage, "", "dead", "list", "--limit", "0")
	require.Contains(t, command(t, exitUsage, "", "dashboard", "--listen", ":0"), "GORMBOX_DASHBOARD_PASSWORD")
	require.Contains(t, command(t, 0, "", "completion", "bash"), "__start_gormbox")
}

func TestNoOutputHoldsAPassword(t *testing.T) {
	closed := "127.0.0.1:" + testenv.FreePort()
	for _, address := range []string{
		"postgres://u:hunter2@" + closed + "/db", "mysql://u:hunter2@" + closed + "/db", "u:hunter2@tcp(" + closed + ")/db",
		"postgres://u:hunter2%@" + closed, "host=127.0.0.1 port=x password=hunter2",
	} {
		t.Setenv("GORMBOX_DATABASE", address)
		for _, args := range [][]string{
			{"status"}, {"migrate"}, {"--help"}, {address}, {"status", address}, {"purge", "--since", address},
			{"debezium", "--broker", "kafka://u:hunter2@" + closed}, {"forward", "--broker", address},
		} {
			var output bytes.Buffer
			cli.Run(t.Context(), args, nil, &output, &output)
			require.NotEmpty(t, output.String())
			require.NotContains(t, output.String(), "hunter2", args)
		}
	}
}
