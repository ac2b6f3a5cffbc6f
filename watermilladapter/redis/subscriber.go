package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/internal/pace"
)

// retryPause is a subscription's pause after an error.
const retryPause = time.Second

// SubscriberConfig sets up a [Subscriber].
type SubscriberConfig struct {
	// Client closes with the subscriber. Its pool needs a connection for each subscription.
	Client redis.UniversalClient
	// Group names the consumer group, whose members share a stream's entries and one place in it.
	Group string
	// Unmarshaller replaces the default, which reads Watermill's format and also entries that Watermill did not write.
	Unmarshaller redisstream.Unmarshaller
}

// Subscriber is a [message.Subscriber] that reads in order. Unlike Watermill's, it takes one entry at a time,
// and begins with those that a stopped or killed member has left. The members of a group work side by side.
type Subscriber struct {
	config      SubscriberConfig
	logger      watermill.LoggerAdapter
	closeClient func() error

	closed  context.Context
	close   context.CancelFunc
	readers sync.WaitGroup
	opening sync.Mutex // orders a new reader with Close
}

// NewSubscriber returns a subscriber on config's client, which brings the TLS settings and credentials.
func NewSubscriber(config SubscriberConfig, logger watermill.LoggerAdapter) (*Subscriber, error) {
	if config.Group == "" {
		return nil, errors.New("redis: a subscriber needs a Group")
	}
	if err := checkClient(config.Client); err != nil {
		return nil, err
	}
	s := &Subscriber{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{})}
	s.closeClient = sync.OnceValue(config.Client.Close)
	s.closed, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Subscribe delivers a topic's messages, each after the last one's Ack, until ctx ends or the subscriber closes.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	m := newMember(s.config.Client, s.logger, topic, s.config.Group)
	m.sideBySide = true
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.closed.Err() != nil {
		return nil, errors.New("redis: the subscriber is closed")
	}
	if err := m.join(ctx); err != nil {
		return nil, err
	}
	output := make(chan *message.Message)
	s.readers.Go(func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.closed, cancel)()
		defer close(output)
		s.run(ctx, m, output)
	})
	return output, nil
}

func (s *Subscriber) run(ctx context.Context, m *member, output chan<- *message.Message) {
	defer m.leave(ctx)
	for ctx.Err() == nil {
		err := s.deliverNext(ctx, m, output)
		if refusedWith(err, "NOGROUP") { // Somebody has deleted the group or the stream.
			err = m.join(ctx)
		}
		if err != nil && ctx.Err() == nil {
			s.logger.Error("Cannot read from Redis; will retry", err, watermill.LogFields{"topic": m.stream})
			pace.Sleep(ctx, retryPause)
		}
	}
}

var errNotAcked = errors.New("redis: the message was not acknowledged")

// deliverNext hands an entry to the application, and its Ack to the server. Without one, the entry comes again.
func (s *Subscriber) deliverNext(ctx context.Context, m *member, output chan<- *message.Message) error {
	entries, err := m.next(ctx, 1)
	if err != nil {
		return err
	}
	msg, err := unmarshal(s.config.Unmarshaller, m.stream, entries[0])
	if err != nil {
		return fmt.Errorf("redis: %w; to skip it, acknowledge it with XACK", err)
	}
	err = m.holdDuring(ctx, func() error { return deliver(ctx, msg, output) })
	if errors.Is(err, errNotAcked) {
		return nil
	}
	return m.ack(ctx, entries)
}

// deliver returns nil once the application has acknowledged the message, or else errNotAcked.
func deliver(ctx context.Context, msg *message.Message, output chan<- *message.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	msg.SetContext(ctx)
	select {
	case output <- msg:
	case <-ctx.Done():
	}
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	select {
	case <-msg.Acked():
		return nil
	default:
		return errNotAcked
	}
}

// Close hands unfinished messages back to the group, and closes the client.
func (s *Subscriber) Close() error {
	s.opening.Lock()
	s.close()
	s.opening.Unlock()
	s.readers.Wait()
	return s.closeClient()
}
