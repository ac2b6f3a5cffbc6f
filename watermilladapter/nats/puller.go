package nats

import (
	"context"
	"fmt"
	"slices"
	"time"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/intake"
)

// puller stores a consumer's messages in the stream's order.
//
// The server numbers a consumer's deliveries, whoever gets them. While the puller sees every number, it has missed nothing.
// At its start, and after a number that went elsewhere or was lost, it first reads from the stream itself all that was
// delivered and not acknowledged. The server delivers those again later, and then they are acknowledged.
type puller struct {
	conn        *nats.Conn
	js          nats.JetStreamManager
	consumer    *nats.ConsumerInfo
	unmarshaler stock.Unmarshaler
	store       intake.Store

	delivery uint64 // the messages of all deliveries up to this number are stored
	sequence uint64 // so are the topic's messages up to this place in the stream
}

// record is a message with its place in the stream.
type record struct {
	*nats.Msg
	sequence uint64
	time     time.Time
	// These are unset if it was read from the stream itself.
	delivery    uint64
	redelivered bool
}

func (p *puller) run(ctx context.Context) error {
	err := p.catchUp(ctx, nil)
	for err == nil {
		err = p.step(ctx)
	}
	return err
}

// step pulls, stores and acknowledges one batch.
func (p *puller) step(ctx context.Context) error {
	records, err := pull(ctx, p.conn, p.consumer)
	if err != nil {
		return fmt.Errorf("nats: pull from the consumer %q: %w", p.consumer.Name, err)
	}
	if len(records) == 0 {
		return nil
	}
	if records[0].delivery == p.delivery+1 && consecutive(records) {
		p.delivery = records[len(records)-1].delivery
	} else if err := p.catchUp(ctx, records); err != nil {
		return err
	}
	if err := p.save(ctx, records); err != nil {
		return err
	}
	return p.ack(ctx, records)
}

// catchUp stores what others may have left unstored, so that the records just pulled and later deliveries can follow.
func (p *puller) catchUp(ctx context.Context, pulled []record) error {
	info, err := p.js.ConsumerInfo(p.consumer.Stream, p.consumer.Name)
	if err != nil {
		return fmt.Errorf("nats: look at the consumer %q: %w", p.consumer.Name, err)
	}
	if !info.Created.Equal(p.consumer.Created) {
		return fmt.Errorf("nats: the consumer %q was replaced", info.Name)
	}
	last, delivery := endOfGap(info, pulled)
	p.sequence = max(p.sequence, acknowledged(info))
	for p.sequence < last {
		records, err := get(ctx, p.conn, info, p.sequence+1, last)
		if err != nil {
			return fmt.Errorf("nats: read the stream %q: %w", info.Stream, err)
		}
		if len(records) == 0 {
			p.sequence = last
		} else if err := p.save(ctx, records); err != nil {
			return err
		}
	}
	p.delivery = delivery
	return nil
}

// endOfGap returns the place up to which the stream must be read, and the last delivery that this and the records account for.
func endOfGap(info *nats.ConsumerInfo, pulled []record) (sequence, delivery uint64) {
	if len(pulled) > 0 && consecutive(pulled) && !slices.ContainsFunc(pulled, func(r record) bool { return r.redelivered }) {
		return pulled[0].sequence - 1, pulled[len(pulled)-1].delivery
	}
	sequence = info.Delivered.Stream
	for _, r := range pulled { // On a cluster, the server's account can lag behind its deliveries.
		sequence = max(sequence, r.sequence)
	}
	return sequence, info.Delivered.Consumer
}

// consecutive reports whether no delivery is missing between the records.
func consecutive(records []record) bool {
	for i, r := range records {
		if r.delivery != records[0].delivery+uint64(i) {
			return false
		}
	}
	return true
}

func (p *puller) save(ctx context.Context, records []record) error {
	batch := make([]*message.Message, len(records))
	for i, r := range records {
		batch[i] = unmarshal(p.unmarshaler, p.consumer.Stream, r)
		p.sequence = max(p.sequence, r.sequence) // The puller ends if the store fails.
	}
	return p.store(ctx, batch)
}

// ack waits for the answer to the last acknowledgement, so that the next pull brings none of these again.
func (p *puller) ack(ctx context.Context, records []record) error {
	var err error
	last := len(records) - 1
	for i := 0; i < last && err == nil; i++ {
		err = p.conn.Publish(records[i].Reply, nil)
	}
	if err == nil { // When ctx ends, the connection closes soon after.
		_, err = request(context.WithoutCancel(ctx), p.conn, records[last].Reply, nil, answerTimeout)
	}
	if err != nil {
		return fmt.Errorf("nats: acknowledge to the consumer %q: %w", p.consumer.Name, err)
	}
	return nil
}
