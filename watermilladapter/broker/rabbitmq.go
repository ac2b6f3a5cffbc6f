package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/watermilladapter/rabbitmq"
)

// amqpOptions are those that the client reads. It would ignore a misspelt one.
var amqpOptions = append([]string{"auth_mechanism", "heartbeat", "connection_timeout", "channel_max"}, amqpTLSOptions...)

// amqpTLSOptions are those that the client reads only for amqps.
var amqpTLSOptions = []string{"certfile", "keyfile", "cacertfile", "server_name_indication"}

type rabbitMQClient struct {
	config  amqp.Config
	options []rabbitmq.Option
}

func rabbitMQAt(a *address) client {
	c := rabbitMQClient{config: amqp.NewDurableQueueConfig("")}
	if exchange := a.take("exchange"); exchange != "" {
		c.config.Exchange = amqp.ExchangeConfig{
			GenerateName: func(string) string { return exchange }, Type: strings.ToLower(cmp.Or(a.take("exchange_type"), "topic")), Durable: true,
		}
		c.config.QueueBind.GenerateRoutingKey = c.config.Publish.GenerateRoutingKey
	}
	if queueType := a.take("queue_type"); queueType != "" {
		c.config.Queue.Arguments = amqp091.Table{amqp091.QueueTypeArg: strings.ToLower(queueType)}
		if !a.takeBool("single_active_consumer", true) {
			c.config.Queue.Arguments[amqp091.SingleActiveConsumerArg] = false
		}
	}
	if a.takeBool("drop_unroutable", false) {
		c.options = append(c.options, rabbitmq.DropUnroutable())
	}
	for name := range a.options {
		if !slices.Contains(amqpOptions, name) {
			a.fail("unknown option %q for %s://", name, a.Scheme)
		}
		if a.Scheme == "amqp" && slices.Contains(amqpTLSOptions, name) {
			a.fail("the option %q is for TLS, which amqp:// does not use; write amqps://", name)
		}
	}
	c.config.Connection.AmqpURI = a.takeRest()
	return c
}

func (c rabbitMQClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	return rabbitmq.NewPublisher(c.config, logger, c.options...)
}

func (c rabbitMQClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	if c.config.Exchange.GenerateName("") != "" {
		c.config.Queue.GenerateName = amqp.GenerateQueueNameTopicNameWithSuffix(group)
	}
	return rabbitmq.NewSubscriber(c.config, logger)
}

func (c rabbitMQClient) source(logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return rabbitmq.NewSource(c.config, logger)
}
