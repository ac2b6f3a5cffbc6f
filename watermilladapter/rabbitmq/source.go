package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// prefetch is the same for all readers, and must never shrink. A quorum queue keeps returned messages
	// in the order of their return, so a successor that took only some of them would return those behind the rest.
	prefetch = 1000
	// standbyInterval is how often a reader that stands by looks at a classic queue.
	standbyInterval = 500 * time.Millisecond
)

// source is an [intake.Reader].
type source struct {
	config amqp.Config
	logger watermill.LoggerAdapter
}

// NewSource returns a source for inbox.NewConsumer, which connects when it is needed. It takes the publisher's config,
// and ignores config.Consume. With an exchange, each group has a queue of its own, whose name ends in "_" and the group.
// Without one, a topic's queue serves one group. The consumer stops at a queue that cannot keep the order.
func NewSource(config amqp.Config, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	if config.Queue.GenerateName == nil {
		config.Queue.GenerateName = amqp.GenerateQueueNameTopicName
	}
	config.Queue.NoWait, config.Exchange.NoWait = false, false
	if err := validateSource(config); err != nil {
		return nil, fmt.Errorf("rabbitmq: invalid config: %w", err)
	}
	config.Queue.Arguments = orderedArguments(config.Queue.Arguments)
	if err := checkOrder(config.Queue.Arguments); err != nil {
		return nil, fmt.Errorf("rabbitmq: invalid config: %w", err)
	}
	return intake.Source{Reader: &source{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{})}}, nil
}

func validateSource(config amqp.Config) error {
	if err := config.ValidateSubscriber(); err != nil {
		return err
	}
	if hasExchange(config) && config.QueueBind.GenerateRoutingKey == nil {
		return errors.New("set QueueBind.GenerateRoutingKey, to bind the queue to the exchange")
	}
	return checkSafety(config, true)
}

// Close has nothing to do, since each Read closes its own connection.
func (*source) Close() error { return nil }

// Read implements [intake.Reader].
func (s *source) Read(ctx context.Context, group, topic string, store intake.Store) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, err := dialReader(ctx, s.config.Connection)
	if err != nil {
		return fmt.Errorf("rabbitmq: connect: %w", err)
	}
	defer func() {
		cancel(nil)
		// The broker hands the place and the unacknowledged messages over in one step. Cancelling the consumer first would not.
		_ = conn.Close()
	}()
	queue, err := topology{conn.Connection, s.config, s.logger}.prepare(group, topic)
	if err != nil {
		return fmt.Errorf("rabbitmq: %w", err)
	}
	sub, err := s.awaitTurn(ctx, conn.Connection, queue)
	if err != nil {
		return fmt.Errorf("rabbitmq: consume the queue %q: %w", queue.name, err)
	}
	arrived := make(chan arrival, prefetch)
	go func() {
		for delivery := range sub.deliveries {
			conn.socket.hold(len(delivery.Body))
			if ctx.Err() == nil {
				arrived <- arrival{s.unmarshal(delivery), delivery.DeliveryTag, len(delivery.Body)}
			}
		}
		cancel(fmt.Errorf("rabbitmq: lost the queue %q: %w", queue.name, sub.cause()))
	}()
	for {
		batch, lastTag, size := nextBatch(ctx, arrived)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := store(ctx, batch); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if err := sub.channel.Ack(lastTag, true); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("rabbitmq: acknowledge: %w", err))
		}
		conn.socket.release(size)
	}
}

// subscription is a consumer on a channel of its own.
type subscription struct {
	channel    *amqp091.Channel
	deliveries <-chan amqp091.Delivery
	closes     <-chan *amqp091.Error
}

// cause says why the deliveries have ended.
func (s subscription) cause() error {
	select {
	case err := <-s.closes:
		if err != nil {
			return err
		}
	default:
	}
	return errors.New("the broker ended the subscription, as it does when a queue is deleted or its node stops")
}

// awaitTurn subscribes, once the broker can keep other readers out.
func (s *source) awaitTurn(ctx context.Context, conn *amqp091.Connection, queue orderedQueue) (subscription, error) {
	for refused := false; ; refused = true {
		ch, err := conn.Channel()
		if err != nil {
			return subscription{}, err
		}
		sub := subscription{channel: ch, closes: ch.NotifyClose(make(chan *amqp091.Error, 1))}
		if refused {
			err = awaitNoConsumer(ctx, ch, queue.name)
		}
		if err == nil {
			err = ch.Qos(prefetch, 0, false)
		}
		if err == nil {
			sub.deliveries, err = ch.Consume(queue.name, "", false, !queue.singleActive, false, false, nil)
		}
		if !strings.Contains(refusalOf(err, amqp091.AccessRefused), "in exclusive use") {
			return sub, err
		}
		if !refused {
			s.logger.Info("Standing by while the RabbitMQ queue has another consumer", watermill.LogFields{"queue": queue.name})
		}
	}
}

// awaitNoConsumer only looks, since the broker logs each consumer that it refuses.
func awaitNoConsumer(ctx context.Context, ch *amqp091.Channel, queue string) error {
	for {
		if !pace.Sleep(ctx, standbyInterval) {
			return context.Cause(ctx)
		}
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if err != nil || state.Consumers == 0 {
			return err
		}
	}
}

// arrival is a message that waits for its batch.
type arrival struct {
	msg  *message.Message
	tag  uint64
	size int // on the wire
}

// nextBatch waits for a message, and adds those that have arrived. It returns nothing once ctx has ended.
func nextBatch(ctx context.Context, arrived <-chan arrival) (batch []*message.Message, lastTag uint64, size int) {
	for payloads := 0; len(batch) == 0 || len(arrived) > 0 && len(batch) < intake.MaxBatch && payloads < intake.MaxBatchBytes; {
		select {
		case <-ctx.Done():
			return nil, 0, 0
		case next := <-arrived:
			batch, lastTag = append(batch, next.msg), next.tag
			size += next.size
			payloads += len(next.msg.Payload)
		}
	}
	return batch, lastTag, size
}

// unmarshal fills what the headers lack from the properties that other publishers set.
func (s *source) unmarshal(delivery amqp091.Delivery) *message.Message {
	delete(delivery.Headers, "x-delivery-count") // It counts hand-overs, which say nothing of the message.
	msg, err := anyHeaders{s.config.Marshaler}.Unmarshal(delivery)
	if err != nil || msg == nil { // The error's text may quote the payload.
		return intake.Unreadable(delivery.Body, fmt.Sprintf("rabbitmq: %T cannot unmarshal the message: %T", s.config.Marshaler, err))
	}
	msg.UUID = cmp.Or(msg.UUID, delivery.MessageId)
	fillEntry(msg, outbox.MetadataEventType, delivery.Type)
	fillEntry(msg, outbox.MetadataContentType, delivery.ContentType)
	return msg
}

func fillEntry(msg *message.Message, name, value string) {
	if value == "" || msg.Metadata[name] != "" {
		return
	}
	if msg.Metadata == nil {
		msg.Metadata = message.Metadata{}
	}
	msg.Metadata[name] = value
}
