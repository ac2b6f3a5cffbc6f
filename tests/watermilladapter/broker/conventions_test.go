package broker_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// deliverOne forwards an event to a topic, and waits until the broker has it.
func deliverOne(t *testing.T, url, topic string, cloudEvents *watermilladapter.CloudEvents) {
	publisher, err := broker.NewPublisher(url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, publisher.Close()) })
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event(`é "5%"`, "{}"))...))
	testenv.Forward(t, o, publisher, watermilladapter.Config{CloudEvents: cloudEvents})
	testenv.AwaitCount(t, o, outbox.Pending, 0)
	testenv.AwaitCount(t, o, outbox.Held, 0)
}

func TestQuotedAndListedURLs(t *testing.T) {
	url := testenv.URL(t, testenv.NATS)
	for _, written := range []string{`"` + url + `"`, " '" + url + "'\r\n", url + "," + url, url + ", " + url + "?provision=true"} {
		topic := testenv.Name("topic")
		deliverOne(t, written, topic, nil)
		consume(t, written, topic).Await(t, 1)
	}
	_, err := broker.NewSource(`"local://"`, nil)
	require.NoError(t, err)
}

func TestURLsThatWouldLoseTLSOrALogin(t *testing.T) {
	for url, cause := range map[string]string{
		"nats://u:hunter2@127.0.0.1:1,tls://127.0.0.1:1":            "same scheme",
		"nats://u:hunter2@127.0.0.1:1,nats://v:hunter2@127.0.0.1:1": "login",
		"kafka://u:hunter2@127.0.0.1:1?tls=false&tls=true":          `"tls" has two values`,
		"amqp://u:hunter2@127.0.0.1:1?cacertfile=ca.pem":            "amqps://",
	} {
		_, err := broker.NewSubscriber(url, "", nil) // Without a group it only parses.
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCloudEventsFollowTheAMQPBinding(t *testing.T) {
	url, topic := testenv.URL(t, testenv.RabbitMQ), testenv.Name("topic")
	deliverOne(t, url, topic, &watermilladapter.CloudEvents{Source: "/shop", Prefix: "cloudEvents_"})
	conn, err := amqp091.Dial(url)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	channel, err := conn.Channel()
	require.NoError(t, err)
	got, _, err := channel.Get(topic, true)
	require.NoError(t, err)
	require.Equal(t, "application/json", got.ContentType)
	require.Equal(t, `é "5%"`, got.Headers["cloudEvents_subject"])
}

func TestCloudEventsFollowTheNATSBinding(t *testing.T) {
	url, topic := testenv.URL(t, testenv.NATS), testenv.Name("topic")
	deliverOne(t, url, topic, &watermilladapter.CloudEvents{Source: "/shop", Prefix: "ce-"})
	got, err := testenv.JetStream(t, url).GetMsg(topic, 1)
	require.NoError(t, err)
	require.Equal(t, "application/json", got.Header.Get("ce-datacontenttype"))
	require.Equal(t, "%C3%A9%20%225%25%22", got.Header.Get("ce-subject"))
}

func makeStreamOfAnotherName(t *testing.T, url, topic string) {
	_, err := testenv.JetStream(t, url).AddStream(&nats.StreamConfig{Name: "OTHER_" + topic, Subjects: []string{topic}})
	require.NoError(t, err)
}

func TestNATSUsesTheStreamThatTakesTheTopic(t *testing.T) {
	url, topic := testenv.URL(t, testenv.NATS), testenv.Name("orders")
	makeStreamOfAnotherName(t, url, topic)
	deliverOne(t, url, topic, nil)
	require.Len(t, consume(t, url, topic).Await(t, 1), 1)

	r := sourceSetup{kind: testenv.NATS, prepare: makeStreamOfAnotherName}.newRig(t, url)
	group := r.newGroup()
	r.publish(3, 10)
	r.start(group, url, group.store)
	r.awaitAll(group)
}
