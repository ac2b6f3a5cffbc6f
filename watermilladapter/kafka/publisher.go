// Package kafka builds Watermill's Kafka publisher with the settings that lose and reorder nothing.
// [NewSource] reads topics for a consumer.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/lazy"
	"github.com/gormbox/gormbox/outbox"
)

var errClosed = errors.New("kafka: the publisher is closed")

// Option changes a [Publisher].
type Option func(*Publisher)

// AllowDrops accepts compacted topics, which keep only the last event of each aggregate.
func AllowDrops() Option { return func(p *Publisher) { p.allowDrops = true } }

// Publisher is a [message.Publisher].
type Publisher struct {
	config     kafka.PublisherConfig
	logger     watermill.LoggerAdapter
	allowDrops bool
	topics     sync.Map // from a name to its *topicState
	current    lazy.Value[producer]
	gates      sync.Map // from a topic to its *gate

	mu     sync.RWMutex // sarama panics if a message meets Close
	closed bool
	opened *kafka.Publisher
}

// gate admits a topic's messages to the client.
type gate struct {
	// room has a token for each. A topic that overflowed its queue in the client would stop all topics.
	room chan struct{}
	// batch is locked by a message that must travel alone.
	batch sync.RWMutex
}

type producer struct{ *kafka.Publisher }

// Alive is always true, as sarama reconnects by itself.
func (producer) Alive() bool { return true }

// NewPublisher returns a publisher that connects on first use. Whatever config says, it waits for all
// in-sync replicas, is idempotent, and partitions by murmur2, as Java clients do. A message that
// the marshaler gives no key gets its aggregate ID. The marshaler defaults to Watermill's.
// It sends nothing to a topic that it finds compacted.
func NewPublisher(config kafka.PublisherConfig, logger watermill.LoggerAdapter, options ...Option) (*Publisher, error) {
	config.Marshaler = keyed{cmp.Or[kafka.Marshaler](config.Marshaler, kafka.DefaultMarshaler{})}
	settings := *cmp.Or(config.OverwriteSaramaConfig, DefaultSaramaConfig())
	settings.Producer.RequiredAcks, settings.Producer.Idempotent, settings.Net.MaxOpenRequests = sarama.WaitForAll, true, 1
	settings.Producer.Return.Successes, settings.Producer.Return.Errors = true, true
	settings.Producer.Retry.Max = max(settings.Producer.Retry.Max, 1)
	settings.Producer.Partitioner = sarama.NewMurmur2Partitioner
	settings.Metadata.SingleFlight = false // All topics' lookups would wait for the retries of a missing one.
	config.OverwriteSaramaConfig = &settings
	if err := errors.Join(config.Validate(), settings.Validate()); err != nil {
		return nil, fmt.Errorf("kafka: invalid config: %w", err)
	}
	p := &Publisher{config: config, logger: logger}
	for _, option := range options {
		option(p)
	}
	return p, nil
}

// DefaultSaramaConfig returns the settings to add TLS and credentials to. They give up
// on a message sooner than Watermill's, since a forwarder retries by itself.
func DefaultSaramaConfig() *sarama.Config {
	settings := sarama.NewConfig()
	settings.ClientID = "gormbox"
	settings.Net.DialTimeout = 5 * time.Second
	settings.Metadata.Full = false
	// One topic can have this many messages in flight, which is a forwarder's default concurrency.
	settings.ChannelBufferSize = 512
	settings.Producer.Transaction.Retry.Max = 10 // These are logins too, so a wrong password shows only after them.
	return settings
}

// Publish sends messages in order, and returns once Kafka has acknowledged them all.
// It marks its errors as [outbox.Permanent] or [outbox.Unavailable] where it can tell.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		stock, err := p.current.Get(msg.Context(), p.connect)
		if err == nil && !p.allowDrops {
			err = p.checkCompaction(msg.Context(), topic)
		}
		if err == nil {
			err = p.send(stock, topic, msg)
		}
		if err != nil {
			return classify(err)
		}
	}
	return nil
}

func (p *Publisher) connect() (producer, error) {
	stock, err := kafka.NewPublisher(p.config, p.logger)
	if err != nil {
		return producer{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return producer{}, errors.Join(errClosed, stock.Close())
	}
	p.opened = stock
	return producer{stock}, nil
}

func (p *Publisher) send(stock producer, topic string, msg *message.Message) error {
	known, ok := p.gates.Load(topic)
	if !ok {
		known, _ = p.gates.LoadOrStore(topic, &gate{room: make(chan struct{}, max(1, p.config.OverwriteSaramaConfig.ChannelBufferSize))})
	}
	g := known.(*gate)
	select {
	case g.room <- struct{}{}:
		defer func() { <-g.room }()
	case <-msg.Context().Done():
		return fmt.Errorf("kafka: the topic's earlier messages get no answer: %w", msg.Context().Err())
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.closed {
		return errClosed
	}
	under := func(lock sync.Locker) error {
		lock.Lock()
		defer lock.Unlock()
		return stock.Publish(topic, msg)
	}
	err := under(g.batch.RLocker())
	if refusesBatch(err) { // The fault may be a neighbour's.
		err = under(&g.batch)
	}
	return err
}

func refusesBatch(err error) bool {
	return errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge) || errors.Is(err, sarama.ErrInvalidRecord)
}

func classify(err error) error {
	tooLargeForClient := errors.As(err, new(sarama.ConfigurationError))
	unmarshalable := errors.As(err, new(marshalError))
	switch {
	case tooLargeForClient, refusesBatch(err), errors.Is(err, sarama.ErrInvalidTopic):
		return outbox.Permanent(err)
	case unmarshalable, errors.Is(err, errCompacted), errors.Is(err, sarama.ErrUnknownTopicOrPartition), errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		return err
	}
	return outbox.Unavailable(err)
}

// Close waits for the calls that are under way, and disconnects.
func (p *Publisher) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.opened == nil {
		return nil
	}
	return p.opened.Close()
}
