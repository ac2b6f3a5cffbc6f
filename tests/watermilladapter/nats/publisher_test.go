package nats_test

import (
	"testing"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/nats"
)

func TestPublisher(t *testing.T) {
	config, topic := stock.PublisherConfig{URL: testenv.URL(t, testenv.NATS)}, testenv.Name("topic")
	publisher, err := nats.NewPublisher(config, nil)
	require.NoError(t, err)
	defer publisher.Close()
	require.ErrorContains(t, publisher.Publish(topic, message.NewMessage("1", nil)), "no stream takes the subject")

	conn, err := natsgo.Connect(config.URL)
	require.NoError(t, err)
	defer conn.Close()
	streams, err := conn.JetStream()
	require.NoError(t, err)
	_, err = streams.AddStream(&natsgo.StreamConfig{Name: topic, MaxMsgSize: 1000})
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(topic, message.NewMessage("1", nil), message.NewMessage("1", nil), message.NewMessage("2", nil)))

	require.True(t, outbox.IsPermanent(publisher.Publish(topic, message.NewMessage("3", make([]byte, 1001)))))
	require.True(t, outbox.IsPermanent(publisher.Publish("$JS.API.STREAM.DELETE."+topic, message.NewMessage("3", nil))))
	for name, value := range map[string]string{"Nats-Rollup": "all", "padded": " x", "lines": "a\nb", "a b": "x"} {
		msg := message.NewMessage("3", nil)
		msg.Metadata[name] = value
		require.True(t, outbox.IsPermanent(publisher.Publish(topic, msg)), name)
	}
	info, err := streams.StreamInfo(topic)
	require.NoError(t, err)
	require.EqualValues(t, 2, info.State.Msgs)
}

func TestCoreNATSIsRefused(t *testing.T) {
	_, err := nats.NewPublisher(stock.PublisherConfig{JetStream: stock.JetStreamConfig{Disabled: true}}, nil)
	require.ErrorContains(t, err, "JetStream.Disabled")
}
