package redis

import (
	"cmp"
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/internal/intake"
)

// SourceConfig sets up a source.
type SourceConfig struct {
	// Client closes with the source. Its pool needs a connection for each topic.
	Client redis.UniversalClient
	// Unmarshaller replaces the default, which reads Watermill's format and also entries that Watermill did not write.
	Unmarshaller redisstream.Unmarshaller
}

// NewSource returns a source for inbox.NewConsumer, which connects when it is needed.
// It reads through the consumer group of the consumer's name. That has one batch pending at a time, which keeps the order.
func NewSource(config SourceConfig, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	if err := checkClient(config.Client); err != nil {
		return nil, err
	}
	logger = cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{})
	return intake.Source{Reader: &source{config, logger, sync.OnceValue(config.Client.Close)}}, nil
}

type source struct {
	config SourceConfig
	logger watermill.LoggerAdapter
	close  func() error
}

// Read implements [intake.Reader].
func (s *source) Read(ctx context.Context, group, topic string, store intake.Store) error {
	m := newMember(s.config.Client, s.logger, topic, group)
	if err := m.join(ctx); err != nil {
		return err
	}
	defer m.leave(ctx)
	for {
		entries, err := m.next(ctx, intake.MaxBatch)
		if err != nil {
			return err
		}
		if err := m.holdDuring(ctx, func() error { return store(ctx, s.messages(topic, entries)) }); err != nil {
			return err
		}
		if err := m.ack(ctx, entries); err != nil {
			return err
		}
	}
}

func (s *source) messages(topic string, entries []redis.XMessage) []*message.Message {
	batch := make([]*message.Message, len(entries))
	for i, entry := range entries {
		msg, err := unmarshal(s.config.Unmarshaller, topic, entry)
		if err != nil {
			msg = intake.Unreadable(payloadOf(entry), err.Error())
			msg.UUID = messageID(topic, entry) // A second delivery makes no second dead letter.
		}
		batch[i] = msg
	}
	return batch
}

// Close implements [intake.Reader].
func (s *source) Close() error { return s.close() }
