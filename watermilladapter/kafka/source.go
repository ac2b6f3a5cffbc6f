package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// leaveTimeout is how long Read waits for the last commit and for leaving the group.
	leaveTimeout = 1700 * time.Millisecond
	// topicInterval is how often a source looks for a topic that does not exist.
	topicInterval = time.Second
)

// source is an [intake.Reader].
type source struct {
	config kafka.SubscriberConfig
	logger watermill.LoggerAdapter
}

// NewSource returns a source for inbox.NewConsumer, which connects when it is needed. Whatever config says, it reads committed
// records from the oldest offset, and commits an offset only once its record is stored. The consumer's group is Kafka's,
// so config.ConsumerGroup must be empty or the same. The unmarshaler defaults to [Unmarshaler].
func NewSource(config kafka.SubscriberConfig, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	config.Unmarshaler = cmp.Or[kafka.Unmarshaler](config.Unmarshaler, Unmarshaler{})
	config.OverwriteSaramaConfig = sourceSettings(*cmp.Or(config.OverwriteSaramaConfig, DefaultSaramaConfig()))
	if err := errors.Join(config.Validate(), config.OverwriteSaramaConfig.Validate()); err != nil {
		return nil, fmt.Errorf("kafka: invalid config: %w", err)
	}
	return intake.Source{Reader: &source{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{})}}, nil
}

func sourceSettings(settings sarama.Config) *sarama.Config {
	consumer, group := &settings.Consumer, &settings.Consumer.Group
	consumer.IsolationLevel, consumer.Return.Errors = sarama.ReadCommitted, true
	consumer.Offsets.Initial, group.ResetInvalidOffsets = sarama.OffsetOldest, true
	consumer.Offsets.AutoCommit.Enable = true // It commits only what is marked.
	consumer.Fetch.Max = 0                    // The client would skip a larger record.

	// The client's buffers count records, so they are kept short, and a fetch waits until the last one's records are taken.
	settings.ChannelBufferSize, consumer.MaxProcessingTime = 16, time.Hour
	consumer.Fetch.MaxBytes = min(consumer.Fetch.MaxBytes, 2*intake.MaxBatchBytes)
	// Heartbeats and commits wait behind a fetch on the same connection.
	consumer.MaxWaitTime = min(consumer.MaxWaitTime, 250*time.Millisecond)

	group.Heartbeat.Interval = min(group.Heartbeat.Interval, time.Second) // A member learns of a rebalance by it.
	group.Rebalance.Retry.Backoff = min(group.Rebalance.Retry.Backoff, 500*time.Millisecond)
	group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyRange()}
	group.InstanceId = "" // Each topic is a member, and they would fence each other.

	settings.Metadata.Full, settings.Metadata.AllowAutoTopicCreation = false, false
	settings.Metadata.RefreshFrequency = 10 * time.Second // It finds new partitions.
	return &settings
}

// Close has nothing to do, since each Read closes its own client.
func (*source) Close() error { return nil }

// Read implements [intake.Reader].
func (s *source) Read(ctx context.Context, group, topic string, store intake.Store) error {
	if configured := s.config.ConsumerGroup; configured != "" && configured != group {
		return outbox.Permanent(fmt.Errorf("kafka: ConsumerGroup is %q, but the consumer's group is %q; make them the same, or leave it empty", configured, group))
	}
	ctx, fail := context.WithCancelCause(ctx)
	left := make(chan struct{})
	go func() {
		defer close(left)
		s.consume(ctx, group, &member{topic: topic, store: store, unmarshaler: s.config.Unmarshaler, fail: fail})
	}()
	<-ctx.Done()
	// The client's requests cannot be interrupted. One that is late finishes in the background, and stores nothing more.
	select {
	case <-left:
	case <-time.After(leaveTimeout):
	}
	return context.Cause(ctx)
}

// consume keeps a member in the group, through its rebalances, until ctx ends. It ends ctx at the first error.
func (s *source) consume(ctx context.Context, groupName string, m *member) {
	settings := *s.config.OverwriteSaramaConfig
	settings.MetricRegistry = sarama.NewConfig().MetricRegistry // Closing a client unregisters its metrics.
	client, err := sarama.NewClient(s.config.Brokers, &settings)
	if err != nil {
		m.failInClient(err)
		return
	}
	defer client.Close()
	if err := s.awaitTopic(ctx, client, m.topic); err != nil {
		m.failInClient(err)
		return
	}
	group, err := sarama.NewConsumerGroupFromClient(groupName, client)
	if err != nil {
		m.failInClient(err)
		return
	}
	defer group.Close()
	go func() {
		for err := range group.Errors() {
			if !isRebalance(err) {
				m.failInClient(err)
			}
		}
	}()
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{m.topic}, m); err != nil && !isRebalance(err) {
			m.failInClient(err)
		}
	}
}

// awaitTopic keeps a member out of the group while its topic is missing, which would fail the assignment of all topics.
func (s *source) awaitTopic(ctx context.Context, client sarama.Client, topic string) error {
	for logged := false; ; logged = true {
		err := client.RefreshMetadata(topic)
		if !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
			return err
		}
		if !logged {
			s.logger.Info("Waiting for the Kafka topic to exist", watermill.LogFields{"topic": topic})
		}
		if !pace.Sleep(ctx, topicInterval) {
			return ctx.Err()
		}
	}
}

// isRebalance reports an error that only says that the partitions have moved on. What was not committed is read again.
func isRebalance(err error) bool {
	return errors.Is(err, sarama.ErrRebalanceInProgress) || errors.Is(err, sarama.ErrIllegalGeneration) || errors.Is(err, sarama.ErrUnknownMemberId)
}
