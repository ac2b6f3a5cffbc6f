package kafka

import (
	"context"
	"sync"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
)

// batch is messages of any partitions, each partition's in order.
type batch struct {
	messages    []*message.Message
	size        int
	lastOffsets map[int32]int64 // by partition
}

func (b *batch) isFull() bool {
	return len(b.messages) >= intake.MaxBatch || b.size >= intake.MaxBatchBytes
}

// nextBatch collects messages until they are taken. Its methods return false once its context has ended.
type nextBatch struct {
	ctx     context.Context
	mu      sync.Mutex
	changed sync.Cond
	batch   batch
}

func newNextBatch(ctx context.Context) *nextBatch {
	n := &nextBatch{ctx: ctx}
	n.changed.L = &n.mu
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.changed.Broadcast()
	})
	return n
}

// add waits for room.
func (n *nextBatch) add(msg *message.Message, record *sarama.ConsumerMessage) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.batch.isFull() && n.ctx.Err() == nil {
		n.changed.Wait()
	}
	if n.ctx.Err() != nil {
		return false
	}
	if len(n.batch.messages) == 0 {
		n.batch.lastOffsets = map[int32]int64{}
		n.changed.Broadcast()
	}
	n.batch.messages = append(n.batch.messages, msg)
	n.batch.size += len(msg.Payload)
	n.batch.lastOffsets[record.Partition] = record.Offset
	return true
}

// take waits for a message, and returns all that there are.
func (n *nextBatch) take() (batch, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.batch.messages) == 0 && n.ctx.Err() == nil {
		n.changed.Wait()
	}
	taken := n.batch
	n.batch = batch{}
	n.changed.Broadcast()
	return taken, n.ctx.Err() == nil
}
