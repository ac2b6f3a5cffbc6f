package cli_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/cli"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// commandOn returns [command] for one database.
func commandOn(t *testing.T, d testenv.Database) func(wantCode int, stdin string, args ...string) string {
	return func(wantCode int, stdin string, args ...string) string {
		t.Helper()
		return command(t, wantCode, stdin, slices.Concat(args, []string{"--database", d.URL})...)
	}
}

func delayed(id string, delay time.Duration) outbox.Message {
	m := testenv.Event(id, "later")
	m.Delay = delay
	return m
}

func TestDiscardWhatNoForwarderHasSeen(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		require.NoError(t, o.Put(t.Context(), delayed("1", time.Hour), delayed("2", time.Hour), delayed("3", time.Hour),
			testenv.Event("4", "a"), testenv.Event("5", "b"), testenv.Event("6", "kept")))
		later := decode[[]entryJSON](t, gormbox(0, "", "dead", "list", "--state", "delayed", "--json"))
		newest := decode[[]entryJSON](t, gormbox(0, "", "dead", "list", "--state", "pending", "--newest", "--json"))
		require.Equal(t, []int64{6, 5, 4}, []int64{newest[0].Position, newest[1].Position, newest[2].Position})

		gormbox(exitNotFound, "", "dead", "discard", "--yes", "--state", "dead", later[0].ID)
		require.Equal(t, "Would discard 1 delayed event.\n", gormbox(0, "", "dead", "discard", "--dry-run", later[0].ID))
		require.Equal(t, "Discarded 1 delayed event.\n", gormbox(0, "", "dead", "discard", "--yes", later[0].ID))
		require.Equal(t, "Really discard 2 undelivered events for good? [y/N] Discarded 2 undelivered events.\n",
			gormbox(0, "y\n", "dead", "discard", later[1].ID, newest[2].ID))
		require.Equal(t, "Discarded 1 delayed event.\n", gormbox(0, "", "dead", "discard", "--yes", "--state", "delayed", "--all"))
		require.Equal(t, "Discarded 1 pending event.\n", gormbox(0, "", "dead", "discard", "--yes", "--state", "pending", "--aggregate-id", "5"))

		testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error { return nil }), outbox.RelayConfig{Retention: time.Hour})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		require.Subset(t, decode[map[string]any](t, gormbox(0, "", "status", "--json")), map[string]any{"delayed": 0.0, "delivered": 1.0})
		require.Contains(t, gormbox(exitNotFound, "", "dead", "discard", "--yes", newest[0].ID), "not among the undelivered events")
	})
}

func TestMaxAgeCountsFromTheEndOfADelay(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		require.NoError(t, o.Put(t.Context(), delayed("1", time.Hour)))
		gormbox(0, "", "status", "--max-age", "0", "--max-pending", "0")

		// A forwarder puts the event aside, and is gone when it falls due.
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error { return nil }), outbox.RelayConfig{})
		testenv.Eventually(t, "the event is parked", func() bool {
			var parked int
			return o.DB.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM outbox_parked").Scan(&parked) == nil && parked == 1
		})
		stop()
		gormbox(0, "", "status", "--max-age", "0")
		_, err := o.DB.ExecContext(t.Context(), "UPDATE outbox_parked SET due_at = created_at")
		require.NoError(t, err)
		time.Sleep(20 * time.Millisecond)
		gormbox(exitUnhealthy, "", "status", "--max-age", "10ms")
		gormbox(0, "", "dead", "discard", "--state", "delayed", "--all", "--yes")
		gormbox(0, "", "status", "--max-age", "0")

		// No forwarder has ever seen this one.
		require.NoError(t, o.Put(t.Context(), delayed("2", 10*time.Millisecond)))
		time.Sleep(40 * time.Millisecond)
		gormbox(exitUnhealthy, "", "status", "--max-age", "10ms")
	})
}

func TestACausesCommandCanBePasted(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		topics := []string{"orders", "orders ", "it's\t$HOME\x1b", strings.Repeat("long", 50)}
		for i := range 4 * len(topics) {
			m := testenv.Event(fmt.Sprint(i), []string{"-x: can't pay $HOME `echo` \\ * !", "full"}[i%2])
			m.Topic = topics[i/4]
			require.NoError(t, o.Put(t.Context(), m))
		}
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
			return outbox.Permanent(errors.New(string(m.Payload) + " at " + m.Key.ID))
		}), outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 16)
		stop()

		status := gormbox(0, "", "status")
		require.Regexp(t, `\norders {2,50}dead `, status)
		require.Regexp(t, `\n"orders " +dead `, status)
		causes := decode[[]map[string]any](t, gormbox(0, "", "dead", "causes", "--json"))
		require.Len(t, causes, 8)
		require.Subset(t, causes[0], map[string]any{"state": "dead", "events": 2.0, "topic": topics[2]})

		output := gormbox(0, "", "dead", "causes")
		require.NotContains(t, output, "\x1b")
		lines := regexp.MustCompile(`(?m)^gormbox .*`).FindAllString(output, -1)
		require.Len(t, lines, 8)
		for i, line := range lines {
			words, err := exec.Command("bash", "-c", `gormbox() { printf '%s\0' "$@"; }; `+line).Output()
			require.NoError(t, err, line)
			args := strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")
			args[1] = []string{"retry", "discard"}[i%2]
			require.Contains(t, gormbox(0, "y\n", args...), " 2 dead events.", line)
			testenv.AwaitCount(t, o, outbox.Dead, 14-2*i)
		}
		gormbox(exitUsage, "", "dead", "discard", "--yes", "--cause", "")
		gormbox(exitUsage, "", "dead", "discard", "--yes", "--topic", "")
	})
}

func TestPayloadsAreExact(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		payload := "\n\xff\x00\x1b[2J👩\u200d💻" + strings.Repeat("x", 1<<20)
		require.NoError(t, o.Put(t.Context(), testenv.Event("1", payload)))
		id := decode[[]entryJSON](t, gormbox(0, "", "dead", "list", "--state", "pending", "--json"))[0].ID
		require.Equal(t, payload, gormbox(0, "", "dead", "show", id, "--payload", "-"))
		require.Contains(t, gormbox(0, "", "dead", "show", id), "00000000  0a ff 00 1b")

		file := filepath.Join(t.TempDir(), "payload")
		gormbox(0, "", "dead", "show", id, "--payload", file)
		require.Contains(t, gormbox(exitFailure, "", "dead", "show", id, "--payload", file), "exists")
		written, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, payload, string(written))
	})
}

func TestNoRawPayloadGoesToATerminal(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs Linux's pseudo-terminals")
	}
	d := testenv.NewDatabase(t, testenv.SQLite)
	m := testenv.Event("1", "\x1b[2J")
	m.ID = "018f3a5e-7c1d-7b2a-9f00-0123456789ab"
	require.NoError(t, d.Outbox(t).Put(t.Context(), m))
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	defer terminal.Close()
	var stderr bytes.Buffer
	require.Equal(t, exitUsage, cli.Run(t.Context(), []string{"dead", "show", m.ID, "--payload", "-", "--database", d.URL}, nil, terminal, &stderr))
	require.Contains(t, stderr.String(), "redirect")
}

func TestAFilterFindsItsEventsOrSaysWhyNot(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, gormbox := d.Outbox(t), commandOn(t, d)
		require.NoError(t, o.Put(t.Context(), testenv.Event("1", "{}")))
		discard := func(exit int, args ...string) string {
			return gormbox(exit, "", append([]string{"dead", "discard", "--state", "pending", "--dry-run"}, args...)...)
		}
		require.Equal(t, "Would discard 1 pending event.\n", discard(0, "--since", "0001-01-01 00:30 +05:00", "--until", "9999-12-31 23:59 -05:00"))
		require.Contains(t, discard(0, "--topic", "ORDERS"), "compared exactly")
		require.Contains(t, discard(exitUsage, "--until", "3M"), "minutes or months")
	})
}
