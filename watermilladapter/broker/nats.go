package broker

import (
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/watermilladapter/nats"
)

type natsClient struct{ config stock.PublisherConfig }

func natsAt(a *address) client {
	var servers []string
	for _, a.Host = range a.hosts {
		servers = append(servers, a.String())
	}
	return natsClient{stock.PublisherConfig{
		URL: strings.Join(servers, ","), JetStream: stock.JetStreamConfig{AutoProvision: a.takeBool("provision", true)},
	}}
}

func (c natsClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	return nats.NewPublisher(c.config, logger)
}

func (c natsClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	jetStream := c.config.JetStream
	jetStream.DurablePrefix = group
	jetStream.DurableCalculator = func(group, topic string) string { return strings.ReplaceAll(group+"_"+topic, ".", "_") }
	jetStream.SubscribeOptions = []natsgo.SubOpt{natsgo.DeliverAll(), natsgo.ManualAck(), natsgo.MaxAckPending(1)}
	return stock.NewSubscriber(stock.SubscriberConfig{
		URL: c.config.URL, QueueGroupPrefix: group, JetStream: jetStream, NatsOptions: []natsgo.Option{natsgo.MaxReconnects(-1)},
	}, logger)
}
