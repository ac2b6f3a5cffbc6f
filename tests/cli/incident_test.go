package cli_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func get(t *testing.T, url, host string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestIncident(t *testing.T) {
	d, program := testenv.NewDatabase(t, testenv.Postgres), testenv.Build(t, "cmd/gormbox")
	brokerURL := testenv.URL(t, testenv.RabbitMQ) + "?exchange=" + testenv.Name("shop")
	prepare := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), "GORMBOX_DATABASE="+d.URL, "GORMBOX_BROKER="+brokerURL)
		return cmd
	}
	gormbox := func(wantCode int, args ...string) string {
		cmd := prepare(args...)
		output, _ := cmd.Output() // The exit code tells.
		require.Equal(t, wantCode, cmd.ProcessState.ExitCode(), args)
		return string(output)
	}
	gormbox(0, "migrate")
	forwarder := testenv.Spawn(t, prepare("forward", "--max-attempts", "2", "--metrics-listen", "127.0.0.1:0"))
	base := forwarder.Await(t, `http://[\d.:]+`)

	// No queue is bound for the topic.
	o := d.Outbox(t)
	messages, want := testenv.Grid(2, 5)
	require.NoError(t, o.Put(t.Context(), messages...))
	testenv.AwaitCount(t, o, outbox.Dead, 2)
	require.Subset(t, decode[map[string]any](t, gormbox(exitUnhealthy, "status", "--json", "--max-dead", "0")),
		map[string]any{"dead": 2.0, "waiting": 8.0, "health": "critical", "unowned_partitions": 0.0})
	require.Regexp(t, `(?s)The topic "orders" has dead letters.*\norders +dead +0 +8 +0 +2 .*bind a queue`, gormbox(0, "status"))
	topics := decode[struct{ Topics []map[string]any }](t, gormbox(0, "status", "--json")).Topics
	require.Subset(t, topics[0], map[string]any{"topic": "orders", "health": "dead", "dead": 2.0, "waiting": 8.0})
	_, duringIncident := get(t, base+"/metrics", "")
	require.Contains(t, duringIncident, `gormbox_topic_health{health="dead",topic="orders"} 1`)
	id := decode[[]entryJSON](t, gormbox(0, "dead", "list", "--json"))[0].ID
	require.Regexp(t, `(?s)bind a queue to the exchange .* "orders".*waiting behind +4`, gormbox(0, "dead", "show", id))

	subscriber, err := broker.NewSubscriber(brokerURL, testenv.Name("billing"), nil)
	require.NoError(t, err)
	sink := testenv.Consume(t, subscriber, "orders")
	gormbox(0, "dead", "retry", "--all")
	sink.Await(t, len(messages))
	require.Equal(t, want, sink.Payloads())
	testenv.AwaitCount(t, o, outbox.Held, 0)
	require.Contains(t, gormbox(0, "status", "--max-dead", "0"), "Events are flowing")

	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := get(t, base+path, "")
		require.Equal(t, http.StatusOK, status)
	}
	_, scrape := get(t, base+"/metrics", "")
	checkAlerts(t, duringIncident, scrape)
	require.NoError(t, forwarder.Terminate())
	require.Contains(t, gormbox(0, "status"), "No forwarder is running")

	url := testenv.Spawn(t, prepare("dashboard", "--listen", "127.0.0.1:0")).Await(t, `http://\S+`)
	for host, want := range map[string]int{"": http.StatusOK, "LocalHost:1": http.StatusOK, "rebound.example": http.StatusMisdirectedRequest} {
		status, _ := get(t, url, host)
		require.Equal(t, want, status, host)
	}
}

// checkAlerts checks the shipped rules, and that real scrapes have the series that the outbox's use.
func checkAlerts(t *testing.T, scrapes ...string) {
	path, err := filepath.Abs("../../docs/alerts.yml")
	require.NoError(t, err)
	rules, err := os.ReadFile(path)
	require.NoError(t, err)
	ofOutbox, _, _ := strings.Cut(string(rules), "name: gormbox-consumers")
	series := regexp.MustCompile(`(gormbox_\w+)(?:\{([^}]*)\})?`).FindAllStringSubmatch(ofOutbox, -1)
	require.NotEmpty(t, series)
	for _, match := range series {
		require.Regexp(t, `(?m)^`+match[1]+`\b.*`+match[2], strings.Join(scrapes, ""))
	}
	promtool(t, "", "check", "rules", path)
	promtool(t, scrapes[0], "check", "metrics")
}

func promtool(t *testing.T, stdin string, args ...string) {
	cmd := testenv.Tool(t, "promtool", "usr/bin/promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
