// Package rabbitmq is a Watermill publisher that reports success only for messages that RabbitMQ has queued.
// It takes watermill-amqp's config. [NewSource] reads what it sends for a consumer, and [NewSubscriber] for a router.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/lazy"
	"github.com/gormbox/gormbox/outbox"
)

// ErrUnroutable reports a message that RabbitMQ could put in no queue.
var ErrUnroutable = errors.New("rabbitmq: no queue takes the message")

var errClosed = errors.New("rabbitmq: the publisher is closed")

// Option changes a [Publisher].
type Option func(*Publisher)

// DropUnroutable counts a message that no queue is bound for as delivered. Use it for events that may have no consumer.
func DropUnroutable() Option { return func(p *Publisher) { p.dropUnroutable = true } }

// AllowDrops accepts Queue.Arguments under which RabbitMQ discards messages that nobody has read, such as x-message-ttl.
func AllowDrops() Option { return func(p *Publisher) { p.allowDrops = true } }

// Timeout bounds a call to Publish, as its first message's context also does. It defaults to 30 s.
func Timeout(timeout time.Duration) Option { return func(p *Publisher) { p.timeout = timeout } }

// Publisher is a [message.Publisher]. Concurrent calls share a connection and wait for their confirms side by side.
type Publisher struct {
	config         amqp.Config
	logger         watermill.LoggerAdapter
	dropUnroutable bool
	allowDrops     bool
	timeout        time.Duration

	closed  context.Context
	close   context.CancelFunc
	current lazy.Value[*connection]
	open    sync.WaitGroup // of connections
	opening sync.Mutex     // orders a new connection with Close
}

// NewPublisher returns a publisher that connects on first use, and again whenever it must.
// Whatever config says, it asks for confirms and returns, and sends persistent messages.
// It refuses a queue or an exchange that would not outlast a restart of the broker, and queue arguments that drop
// unread messages. It declares quorum queues so that they drop nothing at a delivery limit, and have one active consumer.
func NewPublisher(config amqp.Config, logger watermill.LoggerAdapter, options ...Option) (*Publisher, error) {
	if err := validate(config); err != nil {
		return nil, fmt.Errorf("rabbitmq: invalid config: %w", err)
	}
	config.TopologyBuilder = cmp.Or[amqp.TopologyBuilder](config.TopologyBuilder, &amqp.DefaultTopologyBuilder{})
	p := &Publisher{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{}), timeout: 30 * time.Second}
	for _, option := range options {
		option(p)
	}
	if p.timeout <= 0 {
		return nil, errors.New("rabbitmq: the timeout must be positive")
	}
	if err := checkDrops(config.Queue.Arguments); err != nil && !p.allowDrops {
		return nil, fmt.Errorf("rabbitmq: invalid config: %w", err)
	}
	if !declaresItself(config) {
		p.config = withQuorumDefaults(config)
	}
	p.closed, p.close = context.WithCancel(context.Background())
	return p, nil
}

func validate(config amqp.Config) error {
	if err := config.ValidatePublisher(); err != nil {
		return err
	}
	return checkSafety(config, !hasExchange(config))
}

func hasExchange(config amqp.Config) bool { return config.Exchange.GenerateName("topic") != "" }

// checkSafety refuses a config that cannot connect, or whose queues or exchange would not outlast a restart.
func checkSafety(config amqp.Config, declaresQueues bool) error {
	connection := config.Connection
	if _, err := amqp091.ParseURI(connection.AmqpURI); err != nil { // Its error would quote the password.
		return errors.New("Connection.AmqpURI is not of the form amqp://user:password@host:5672/vhost")
	}
	switch {
	case connection.TLSConfig != nil && connection.AmqpConfig != nil && connection.AmqpConfig.TLSClientConfig != nil:
		return errors.New("set only one of Connection.TLSConfig and Connection.AmqpConfig.TLSClientConfig")
	case declaresQueues && (!config.Queue.Durable || config.Queue.AutoDelete || config.Queue.Exclusive):
		return errors.New("the queue can vanish with its messages; set Queue.Durable, and neither AutoDelete nor Exclusive")
	case hasExchange(config) && !config.Exchange.Durable:
		return errors.New("a restart would drop the exchange's bindings, and some queues would miss messages; " +
			"set Exchange.Durable, for the subscribers too")
	}
	return nil
}

// Publish sends messages in order, and returns once RabbitMQ has confirmed them all.
// It marks its errors as [outbox.Permanent] or [outbox.Unavailable] where it can tell.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if len(messages) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(messages[0].Context(), p.timeout)
	defer cancel()
	c, err := p.current.Get(ctx, p.connect)
	if err != nil {
		return outbox.Unavailable(err)
	}
	state := c.topic(topic)
	ch, to, err := c.prepare(ctx, topic, state)
	if err != nil {
		return err
	}
	sent := make([]sending, 0, len(messages))
	for _, msg := range messages {
		var s sending
		s, err = c.send(ctx, ch, to, msg)
		if err != nil {
			break
		}
		sent = append(sent, s)
	}
	for _, s := range sent {
		failure := ch.await(ctx, s)
		if err == nil {
			err = failure
		}
	}
	c.learn(state, to, err)
	return err
}

// Close ends the connection within a second. Calls that still wait for a confirm fail.
func (p *Publisher) Close() error {
	p.opening.Lock()
	p.close()
	p.opening.Unlock()
	p.open.Wait()
	return nil
}
