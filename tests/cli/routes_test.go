package cli_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

func TestForwardToSeveralBrokers(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.Postgres)
	o, orders, billing, rest := d.Outbox(t), testenv.Name("orders"), testenv.Name("billing"), testenv.Name("rest")
	urls := map[string]string{orders: testenv.URL(t, testenv.RabbitMQ), billing + "_eu": testenv.URL(t, testenv.NATS), rest: testenv.URL(t, testenv.Redis)}
	cmd := exec.Command(testenv.Build(t, "cmd/gormbox"), "forward", "--database", d.URL, "--broker", urls[rest], "--metrics-listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), "GORMBOX_ROUTE=unused,"+orders+"="+urls[orders]+",\n "+billing+"*="+urls[billing+"_eu"])
	forwarder := testenv.Spawn(t, cmd)
	for topic, url := range urls {
		require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event(topic, "x"))...))
		subscriber, err := broker.NewSubscriber(url, testenv.Name("group"), nil)
		require.NoError(t, err)
		require.Equal(t, topic, testenv.Consume(t, subscriber, topic).Await(t, 1)[0].Key.ID)
	}
	log := forwarder.Await(t, `(?s).*no route names this topic[^\n]*`+rest)
	require.NotContains(t, log, "hunter")
	testenv.AwaitCount(t, o, outbox.Pending, 0)
	require.NoError(t, forwarder.Terminate())
}

func TestMistakesInRoutesStopTheCommand(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	d.Outbox(t)
	url := "amqp://u:hunter2@127.0.0.1:" + testenv.FreePort()
	forward := []string{"forward", "--database", d.URL, "--broker", url, "--metrics-listen", "127.0.0.1:0", "--route", "first=" + url}
	for route, want := range map[string]string{
		"":                         "is empty",
		"orders":                   "route 2 is not of the form",
		"orders=":                  "route 2 is not of the form",
		"orders:" + url:            "route 2 is not of the form",
		url + "?exchange=x":        "route 2 is not of the form",
		"u:hunter2=x@127.0.0.1":    "route 2 is not of the form",
		"a, b=" + url:              "route 2 is not of the form",
		"a=" + url + ",b=" + url:   "route 2 is not of the form",
		"a=" + url + "?exchnage=x": "route 2: broker: unknown option",
		"=" + url:                  "must be one topic's name",
		"*.paid=" + url:            "must be one topic's name",
		"{a,b}=" + url:             "must be one topic's name",
		"a;b=" + url:               "must be one topic's name",
		"a.%=" + url:               "must be one topic's name",
		"first=" + url:             "has a broker already",
		"*=" + url:                 "has a broker already",
	} {
		output := command(t, exitUsage, "", append(forward, "--route", route)...)
		require.Contains(t, output, want, route)
		require.NotContains(t, output, "hunter2", route)
	}
	require.Contains(t, command(t, exitUsage, "", append(forward, "--broker", url)...), "takes one broker")
	t.Setenv("GORMBOX_ROUTES", "orders="+url)
	require.Contains(t, command(t, exitUsage, "", forward...), "GORMBOX_ROUTES is not read")
}
