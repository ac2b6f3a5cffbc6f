package broker

import (
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/watermilladapter/nats"
)

type natsClient struct {
	config  stock.PublisherConfig
	options []nats.Option
}

func natsAt(a *address) client {
	var servers []string
	for _, a.Host = range a.hosts {
		servers = append(servers, a.String())
	}
	c := natsClient{config: stock.PublisherConfig{
		URL: strings.Join(servers, ","), JetStream: stock.JetStreamConfig{AutoProvision: a.takeBool("provision", true)},
	}}
	if a.takeBool("allow_drops", false) {
		c.options = append(c.options, nats.AllowDrops())
	}
	return c
}

func (c natsClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	return nats.NewPublisher(c.config, logger, c.options...)
}

func (c natsClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return nats.NewSubscriber(nats.SubscriberConfig{URL: c.config.URL, Group: group, AutoProvision: c.config.JetStream.AutoProvision}, logger)
}

func (c natsClient) source(logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return nats.NewSource(nats.SourceConfig{URL: c.config.URL, AutoProvision: c.config.JetStream.AutoProvision}, logger)
}
