// Package intake is the contract between a consumer and the sources that read its topics from brokers.
package intake

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
)

// A batch has at most so many messages, and ends with the one that takes its payloads to so many bytes.
const (
	MaxBatch      = 1000
	MaxBatchBytes = 4 << 20
)

// Store commits a batch of one topic's messages, in order, and leaves out those that the group has seen. It blocks while the
// handlers are far behind, until ctx ends. After an error, any of them may be stored or not. It is safe for concurrent use.
type Store func(ctx context.Context, batch []*message.Message) error

// Reader reads topics from one broker. Every replica of a group calls it, and any of them can be killed or frozen at any time.
//
// Since [Store] drops what it has seen, two rules keep the order, however many readers overlap:
//
//  1. A message is acknowledged only after Store has returned nil for it.
//  2. A message goes to Store only if each earlier one of its topic (on Kafka, its partition) is stored, or is ahead of it in the batch.
type Reader interface {
	// Read passes a topic's messages to store, and stands by while another replica does. It returns within two seconds of the
	// end of ctx, or at the first error, and is then called again. An error that is marked outbox.Permanent stops the consumer.
	Read(ctx context.Context, group, topic string, store Store) error
	Close() error
}

// Source gives a [Reader] the type of a subscriber, so that one parameter takes either.
type Source struct{ Reader }

// Subscribe implements [message.Subscriber], and always fails.
func (Source) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return nil, ErrNotASubscriber
}

// ErrNotASubscriber reports a source that was decorated, or given to a router.
var ErrNotASubscriber = errors.New("gormbox: a source works only when it is passed as it is to inbox.NewConsumer; for a router, use NewSubscriber")

// faultName is the metadata entry that makes a stored message a dead letter.
const faultName = "gormbox_fault"

// Unreadable returns a message that becomes a dead letter, for one that a reader cannot unmarshal.
// The cause is logged, so it must not quote the payload.
func Unreadable(raw []byte, cause string) *message.Message {
	msg := message.NewMessage("", raw)
	msg.Metadata[faultName] = cause
	return msg
}

// Local is the source of a consumer that forwarders deliver to without a broker. Nothing is read from it.
type Local struct{ Source }

// Close implements [message.Subscriber].
func (Local) Close() error { return nil }
