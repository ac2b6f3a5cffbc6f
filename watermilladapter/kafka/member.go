package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
)

// debeziumID names the header in which Debezium's outbox router sends an event's ID by default.
const debeziumID = "id"

// member is a [sarama.ConsumerGroupHandler] for one topic. Its partitions fill one batch while the last one is being stored.
type member struct {
	topic       string
	store       intake.Store
	unmarshaler kafka.Unmarshaler
	fail        context.CancelCauseFunc // ends the Read

	next    *nextBatch // of the current session
	storing sync.WaitGroup
}

func (m *member) failInClient(err error) {
	err = fmt.Errorf("kafka: read the topic %q: %w", m.topic, err)
	if errors.Is(err, sarama.ErrInvalidTopic) {
		err = outbox.Permanent(err)
	}
	m.fail(err)
}

// Setup starts storing. A rebalance ends the session's context, and so interrupts Store.
func (m *member) Setup(session sarama.ConsumerGroupSession) error {
	ctx := session.Context()
	m.next = newNextBatch(ctx)
	m.storing.Go(func() {
		for {
			batch, ok := m.next.take()
			if !ok {
				return
			}
			if err := m.store(ctx, batch.messages); err != nil {
				if ctx.Err() == nil || outbox.IsPermanent(err) {
					m.fail(err)
				}
				return
			}
			for partition, offset := range batch.lastOffsets {
				session.MarkOffset(m.topic, partition, offset+1, "")
			}
		}
	})
	return nil
}

// Cleanup comes before the session's last commit.
func (m *member) Cleanup(sarama.ConsumerGroupSession) error {
	m.storing.Wait()
	return nil
}

// ConsumeClaim reads one partition.
func (m *member) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		if !m.next.add(m.unmarshal(record), record) {
			break
		}
	}
	return nil
}

// unmarshal fills what Watermill's headers lack from what other producers send.
func (m *member) unmarshal(record *sarama.ConsumerMessage) *message.Message {
	msg, err := m.unmarshaler.Unmarshal(record)
	if err != nil || msg == nil { // The error's text may quote the payload.
		return intake.Unreadable(record.Value,
			fmt.Sprintf("kafka: %T cannot unmarshal offset %d of partition %d: %T", m.unmarshaler, record.Offset, record.Partition, err))
	}
	if msg.UUID == "" && msg.Metadata["ce_id"] == "" {
		msg.UUID = msg.Metadata[debeziumID]
	}
	if len(record.Key) > 0 && msg.Metadata[outbox.MetadataAggregateID] == "" {
		if msg.Metadata == nil {
			msg.Metadata = message.Metadata{}
		}
		msg.Metadata[outbox.MetadataAggregateID] = string(record.Key)
	}
	return msg
}
