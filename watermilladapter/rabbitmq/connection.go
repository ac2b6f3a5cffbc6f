package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/coalesce"
	"github.com/gormbox/gormbox/internal/lazy"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// connectTimeout keeps a dead route from delaying the next attempt for long.
	connectTimeout = 5 * time.Second
	closeTimeout   = time.Second
	// maxChannels bounds the topics that get a channel of their own. A refusal closes a channel, and fails all that is on it.
	maxChannels = 128
)

// connection is one connection, and what was declared on it.
type connection struct {
	*Publisher
	amqp     *amqp091.Connection
	socket   *coalesce.Conn
	alarm    atomic.Pointer[string] // why the broker does not read
	maxBody  atomic.Int64           // known once a message has exceeded it
	topics   sync.Map               // from a name to its *topicState
	channels []lazy.Value[*channel]
	// refused carries the topics whose messages close a channel, so that they fail no others.
	refused    lazy.Value[*channel]
	topicCount atomic.Uint32
}

func (c *connection) Alive() bool { return !c.amqp.IsClosed() }

func (p *Publisher) connect() (*connection, error) {
	if p.closed.Err() != nil {
		return nil, errClosed
	}
	c, config := &connection{Publisher: p}, dialConfig(p.config.Connection)
	dial := config.Dial
	config.Dial = func(network, address string) (net.Conn, error) {
		socket, err := dial(network, address)
		c.socket = &coalesce.Conn{Conn: socket}
		return c.socket, err
	}
	var err error
	c.amqp, err = amqp091.DialConfig(p.config.Connection.AmqpURI, config)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: connect: %w", err)
	}
	c.channels = make([]lazy.Value[*channel], max(1, min(maxChannels, int(c.amqp.Config.ChannelMax)/2)))
	alarms := c.amqp.NotifyBlocked(make(chan amqp091.Blocking, 1))

	p.opening.Lock()
	defer p.opening.Unlock()
	if p.closed.Err() != nil {
		return nil, errors.Join(errClosed, c.socket.Close())
	}
	p.open.Go(func() { c.watch(alarms) })
	p.logger.Info("Connected to RabbitMQ", nil)
	return c, nil
}

// dialConfig copies what the client would change: it adds a property, and erases the passwords once it is connected.
func dialConfig(given amqp.ConnectionConfig) amqp091.Config {
	config := *cmp.Or(given.AmqpConfig, &amqp091.Config{})
	config.TLSClientConfig = cmp.Or(config.TLSClientConfig, given.TLSConfig).Clone()
	config.Recovery, config.SASL, config.Properties = nil, slices.Clone(config.SASL), maps.Clone(config.Properties)
	for i, mechanism := range config.SASL {
		switch login := mechanism.(type) {
		case *amqp091.PlainAuth:
			clone := *login
			config.SASL[i] = &clone
		case *amqp091.AMQPlainAuth:
			clone := *login
			config.SASL[i] = &clone
		}
	}
	if config.Dial == nil {
		config.Dial = amqp091.DefaultDial(connectTimeout)
	}
	return config
}

// watch follows the broker's alarms until the connection or the publisher closes.
func (c *connection) watch(alarms <-chan amqp091.Blocking) {
	defer c.socket.Close()
	for {
		select {
		case alarm, open := <-alarms:
			if !open {
				c.logger.Info("Lost the connection to RabbitMQ", nil)
				return
			}
			c.alarm.Store(nil)
			if alarm.Active {
				c.alarm.Store(&alarm.Reason)
			}
		case <-c.closed.Done():
			defer time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() }).Stop()
			_ = c.amqp.Close() // Nothing that was confirmed depends on it.
			return
		}
	}
}

// prepare returns a topic's route and channel, and sets them up if they are not.
func (c *connection) prepare(ctx context.Context, name string, topic *topicState) (*channel, *route, error) {
	if reason := c.alarm.Load(); reason != nil {
		return nil, nil, outbox.Unavailable(fmt.Errorf("rabbitmq: the broker blocks publishers: %s", *reason))
	}
	slot := topic.slot
	if topic.closesChannels.Load() {
		slot = &c.refused
	}
	var ch *channel
	to, err := topic.route.Get(ctx, func() (*route, error) { return c.declare(name) })
	if err == nil {
		ch, err = slot.Get(ctx, c.openChannel)
	}
	if err != nil && (ctx.Err() != nil || !c.Alive()) {
		err = outbox.Unavailable(err)
	}
	return ch, to, err
}

// declare makes the exchange or, where messages go straight to a queue, that queue.
func (c *connection) declare(topic string) (*route, error) {
	config := c.config
	to := &route{exchange: config.Exchange.GenerateName(topic), key: config.Publish.GenerateRoutingKey(topic)}
	if max(len(to.exchange), len(to.key)) > maxShortString {
		return nil, outbox.Permanent(fmt.Errorf("rabbitmq: the exchange or routing key of topic %.80q is over %d bytes", topic, maxShortString))
	}
	// The slots' channels carry other topics' messages, and a refusal would close them.
	ch, err := c.amqp.Channel()
	if err != nil {
		return nil, outbox.Unavailable(fmt.Errorf("rabbitmq: open a channel: %w", err))
	}
	defer ch.Close()
	if to.exchange != "" {
		err = config.TopologyBuilder.ExchangeDeclare(ch, to.exchange, config)
	} else {
		err = config.TopologyBuilder.BuildTopology(ch, amqp.BuildTopologyParams{Topic: topic, QueueName: to.key}, config, c.logger)
	}
	// What exists with other arguments, or may not be declared by this user, can still take messages.
	var refusal *amqp091.Error
	if errors.As(err, &refusal) && (refusal.Code == amqp091.PreconditionFailed || refusal.Code == amqp091.AccessRefused) {
		if !durabilityDiffers.MatchString(refusal.Reason) {
			c.logger.Info("RabbitMQ refused a declaration; using what exists", watermill.LogFields{"topic": topic, "reason": refusal.Reason})
			err = nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: declare topic %q: %w", topic, err)
	}
	return to, nil
}
