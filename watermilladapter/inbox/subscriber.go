package inbox

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
)

// subscriberReader reads any Watermill subscriber, which hands over a message only once the last is acknowledged.
type subscriberReader struct{ message.Subscriber }

// Read implements [intake.Reader]. It keeps its subscription while the database is away, as some subscribers drop what comes meanwhile.
func (s subscriberReader) Read(ctx context.Context, _, topic string, store intake.Store) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, err := s.Subscribe(ctx, topic)
	if errors.Is(err, intake.ErrNotASubscriber) {
		return outbox.Permanent(err)
	}
	if err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg, open := <-messages:
			if !open {
				return errors.New("the subscriber has ended the subscription")
			}
			for store(ctx, []*message.Message{msg}) != nil {
				if ctx.Err() != nil {
					return ctx.Err() // No Nack: some subscribers would go on to the next message.
				}
			}
			msg.Ack()
		}
	}
}
