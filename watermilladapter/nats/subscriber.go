package nats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
)

const (
	// ackWait is JetStream's default time until it delivers an unacknowledged message again.
	ackWait = 30 * time.Second
	// idleCheck is how long a subscription waits for a message before it makes sure that its consumer still exists.
	idleCheck    = 5 * time.Second
	flushTimeout = time.Second
	bindTries    = 4
	bindPause    = 250 * time.Millisecond
)

// SubscriberConfig sets up a [Subscriber].
type SubscriberConfig struct {
	URL         string
	NatsOptions []nats.Option
	// Group names the subscribers that share a topic's messages and one place in its stream.
	Group string
	// AutoProvision makes a stream for a topic that has none.
	AutoProvision bool
}

// Subscriber is a [message.Subscriber] that reads in order, through a durable consumer for each group and topic.
// Unlike Watermill's, it leaves that consumer on the server when it stops, so the group keeps its place.
type Subscriber struct {
	config SubscriberConfig
	logger watermill.LoggerAdapter
	conn   *nats.Conn
	js     nats.JetStreamContext

	closed  context.Context
	close   context.CancelFunc
	readers sync.WaitGroup
	opening sync.Mutex // orders a new reader with Close
}

// NewSubscriber connects, and from then on reconnects for ever.
func NewSubscriber(config SubscriberConfig, logger watermill.LoggerAdapter) (*Subscriber, error) {
	if config.Group == "" {
		return nil, errors.New("nats: a subscriber needs a Group")
	}
	conn, err := connect(config.URL, append(slices.Clip(config.NatsOptions), nats.MaxReconnects(-1)))
	if err != nil {
		return nil, err
	}
	s := &Subscriber{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{}), conn: conn}
	s.js, err = conn.JetStream()
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("nats: %w", err)
	}
	s.closed, s.close = context.WithCancel(context.Background())
	return s, nil
}

// SubscribeInitialize makes the group's consumer for a topic, without reading.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	_, err := s.consumer(topic)
	return err
}

// consumer finds or makes the group's consumer. The client would delete one that it had made while subscribing.
func (s *Subscriber) consumer(topic string) (*nats.ConsumerInfo, error) {
	stream, err := findStream(s.js, topic, s.config.AutoProvision, s.logger)
	if err != nil {
		return nil, err
	}
	name := subscribersConsumer(s.config.Group, topic)
	info, err := s.js.ConsumerInfo(stream, name)
	if errors.Is(err, nats.ErrConsumerNotFound) {
		info, err = s.js.AddConsumer(stream, &nats.ConsumerConfig{
			Durable: name, FilterSubject: topic, DeliverGroup: s.config.Group, AckPolicy: nats.AckExplicitPolicy, MaxAckPending: 1,
			// Members that start at once must ask for the same subject.
			DeliverSubject: fmt.Sprintf("%s%.16x", nats.InboxPrefix, sha256.Sum256([]byte(stream+" "+name))),
		})
	}
	if err != nil {
		return nil, fmt.Errorf("nats: set up the consumer %q: %w", name, err)
	}
	return info, nil
}

// subscribersConsumer names the durable consumer that a group's subscribers share.
func subscribersConsumer(group, topic string) string {
	return strings.ReplaceAll(group+"_"+topic, ".", "_")
}

// Subscribe delivers a topic's messages, each after the last one's Ack, until ctx ends or the subscriber closes.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	r := &reader{Subscriber: s, topic: topic, received: make(chan *nats.Msg, 64), output: make(chan *message.Message)}
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.closed.Err() != nil {
		return nil, errors.New("nats: the subscriber is closed")
	}
	err := r.bind()
	for tries := 1; tries < bindTries && mayBeInTheMaking(err) && ctx.Err() == nil; tries++ {
		time.Sleep(bindPause)
		err = r.bind()
	}
	if err != nil {
		return nil, err
	}
	s.readers.Go(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.closed, cancel)()
		r.run(ctx)
	})
	return r.output, nil
}

// mayBeInTheMaking reports what a cluster answers about a stream or a consumer that another member has only just asked for.
func mayBeInTheMaking(err error) bool {
	return errors.Is(err, nats.ErrConsumerNotFound) || errors.Is(err, nats.ErrStreamNotFound) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout)
}

// Close hands unfinished messages back to the group, and disconnects.
func (s *Subscriber) Close() error {
	s.opening.Lock()
	s.close()
	s.opening.Unlock()
	s.readers.Wait()
	s.conn.Close()
	return nil
}

// reader is one subscription to a topic.
type reader struct {
	*Subscriber
	topic        string
	subscription *nats.Subscription
	received     chan *nats.Msg
	output       chan *message.Message
}

// bind subscribes to the group's consumer, and again if somebody has deleted or replaced that.
func (r *reader) bind() error {
	info, err := r.consumer(r.topic)
	if err != nil {
		return err
	}
	if r.subscription != nil && r.subscription.Subject == info.Config.DeliverSubject {
		return nil
	}
	fresh, err := r.js.ChanQueueSubscribe(r.topic, r.config.Group, r.received, nats.Bind(info.Stream, info.Name), nats.MaxAckPending(1))
	if err != nil {
		return fmt.Errorf("nats: subscribe to the consumer %q: %w", info.Name, err)
	}
	if r.subscription != nil {
		_ = r.subscription.Unsubscribe() // Its consumer is gone.
	}
	r.subscription = fresh
	return nil
}

func (r *reader) run(ctx context.Context) {
	defer close(r.output)
	var unfinished []*nats.Msg
	for ctx.Err() == nil {
		var err error
		select {
		case <-ctx.Done():
		case <-time.After(idleCheck):
			err = r.bind()
		case received := <-r.received:
			err = r.deliver(ctx, received)
			if errors.Is(err, errStopped) {
				unfinished, err = append(unfinished, received), nil
			}
		}
		if err != nil {
			r.logger.Error("Cannot read from NATS; will retry", err, watermill.LogFields{"topic": r.topic})
		}
	}
	r.leave(unfinished)
}

var errStopped = errors.New("nats: the subscription has stopped")

// deliver hands a message to the application, and its answer to the server.
func (r *reader) deliver(ctx context.Context, received *nats.Msg) error {
	if received.Reply == "" { // It is a notice from the server.
		return nil
	}
	msg, err := (&stock.NATSMarshaler{}).Unmarshal(received)
	if err != nil {
		return fmt.Errorf("nats: unmarshal: %w", err)
	}
	msgCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	msg.SetContext(msgCtx)
	redelivery := time.After(ackWait)
	select {
	case r.output <- msg:
	case <-ctx.Done():
		return errStopped
	}
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
		return received.Nak()
	case <-redelivery:
		return nil
	case <-ctx.Done():
		select {
		case <-msg.Acked():
		default:
			return errStopped
		}
	}
	return received.AckSync()
}

// leave unsubscribes, and then returns what this member holds, so that the others need not wait for it.
// If any of that fails, the server delivers those messages again after ackWait.
func (r *reader) leave(unfinished []*nats.Msg) {
	_ = r.subscription.Drain()
	_ = r.conn.FlushTimeout(flushTimeout)
	for len(r.received) > 0 {
		unfinished = append(unfinished, <-r.received)
	}
	for _, received := range unfinished {
		_ = received.Nak(nats.AckWait(flushTimeout))
	}
}
