package release

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// lastRelease is the commit whose forwarder must run on today's schema.
const lastRelease = "efa8b1c"

func checkOutLastRelease(t *testing.T) (dir string) {
	dir = t.TempDir()
	shell(t, `git -C ../.. archive "$0" | tar -x -C "$1"`, lastRelease, dir)
	return dir
}

func shell(t *testing.T, script string, args ...string) string {
	output, err := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func buildLastRelease(t *testing.T) string {
	dir := checkOutLastRelease(t)
	shell(t, `go build -C "$0" -trimpath -o gormbox ./cmd/gormbox`, dir)
	return filepath.Join(dir, "gormbox")
}

// The old examples take the place of today's, in a copy of today's module.
func TestLongTheLastReleasesExamplesRun(t *testing.T) {
	output := shell(t, `git -C ../.. ls-files -z --cached --others --exclude-standard -- . ':!examples' ':!tests' | tar -C ../.. --null --ignore-failed-read -T - -cf - | tar -x -C "$1"
		cp -r "$0/examples" "$1"
		cd "$1"
		go build ./examples/...
		go run ./examples/quickstart
		go run ./examples/inbox`, checkOutLastRelease(t), t.TempDir())
	require.Contains(t, output, "received order.paid")
}

// The two releases take turns and then share, with keys that the new one has set aside.
func TestLongLastReleaseRunsBesideThisOne(t *testing.T) {
	brokerURL := testenv.URL(t, testenv.Redis)
	program := buildLastRelease(t)
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		output, err := exec.Command(program, "migrate", "--database", d.URL).CombinedOutput()
		require.NoError(t, err, "%s", output)
		topic := testenv.Name("rolling")
		subscriber, err := broker.NewSubscriber(brokerURL, "checker", nil)
		require.NoError(t, err)
		o, received := d.Outbox(t), testenv.Consume(t, subscriber, topic)
		messages, want := testenv.Grid(50, 9)
		put := func(third int) {
			require.NoError(t, o.Put(t.Context(), testenv.To(topic, messages[150*third:][:150]...)...))
		}
		awaitForwarders := func(n int) {
			testenv.Eventually(t, "the forwarders have joined", func() bool {
				status, err := o.Status(t.Context())
				return err == nil && len(status.Forwarders) == n
			})
		}

		put(0)
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error { return errors.New("refused") }), outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Waiting, 100)
		stop()
		old := testenv.Spawn(t, exec.Command(program, "forward", "--database", d.URL, "--broker", brokerURL, "--metrics-listen", "127.0.0.1:0"))
		awaitForwarders(1)
		publisher, err := broker.NewPublisher(brokerURL, nil)
		require.NoError(t, err)
		testenv.Forward(t, o, publisher, watermilladapter.Config{})
		awaitForwarders(2)
		put(1)
		received.Await(t, 300)
		require.NoError(t, old.Terminate())
		put(2)
		received.Await(t, 450)
		require.Equal(t, want, received.Payloads())
	})
}
