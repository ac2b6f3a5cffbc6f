package nats

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/outbox"
)

// sourceAckWait is short, so that what a lost reader held is soon acknowledged. A slow reader gets nothing twice
// for that, since the server redelivers only to a pull, and a reader acknowledges before it pulls.
const sourceAckWait = time.Second

// durable is the pull consumer that holds a source's place.
type durable struct {
	js                   nats.JetStreamManager
	logger               watermill.LoggerAdapter
	stream, group, topic string
}

var unfitForName = regexp.MustCompile(`[.*>/\\\s]`)

func (d durable) name() string {
	group := d.group
	if unfitForName.MatchString(group) { // Two groups must never share a consumer.
		group = fmt.Sprintf("%s_%.4x", group, sha256.Sum256([]byte(group)))
	}
	return unfitForName.ReplaceAllString(group+"_"+d.topic+"_inbox", "_")
}

// open finds or makes the consumer, and removes the one that the group's subscribers have left.
func (d durable) open() (*nats.ConsumerInfo, error) {
	// In this order, no replica can miss both while another replaces one with the other.
	former, err := d.former()
	if err != nil {
		return nil, err
	}
	info, err := d.js.ConsumerInfo(d.stream, d.name())
	if errors.Is(err, nats.ErrConsumerNotFound) {
		info, err = d.create(former)
	}
	if err != nil {
		return nil, fmt.Errorf("nats: set up the consumer %q: %w", d.name(), err)
	}
	if fault := findFault(info.Config, d.topic); fault != "" {
		return nil, outbox.Permanent(fmt.Errorf("nats: the consumer %q of the stream %q cannot keep the order: %s; "+
			"change that, delete the consumer, or use another group", info.Name, d.stream, fault))
	}
	if former != nil && !former.PushBound {
		return info, d.remove(former)
	}
	return info, nil
}

// former returns the consumer of the group's subscribers, or nil.
func (d durable) former() (*nats.ConsumerInfo, error) {
	name := subscribersConsumer(d.group, d.topic)
	if unfitForName.MatchString(name) {
		return nil, nil
	}
	info, err := d.js.ConsumerInfo(d.stream, name)
	switch {
	case errors.Is(err, nats.ErrConsumerNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("nats: look for the consumer %q: %w", name, err)
	case info.Config.DeliverGroup != d.group || info.Config.FilterSubject != d.topic:
		return nil, nil
	}
	return info, nil
}

func (d durable) create(former *nats.ConsumerInfo) (*nats.ConsumerInfo, error) {
	config := &nats.ConsumerConfig{Durable: d.name(), FilterSubject: d.topic, AckPolicy: nats.AckExplicitPolicy, AckWait: sourceAckWait}
	if former != nil {
		if err := d.succeed(former, config); err != nil {
			return nil, err
		}
	}
	info, err := d.js.AddConsumer(d.stream, config)
	const secondUnfiltered, filterNotUnique = 10099, 10100
	var refusal *nats.APIError
	if errors.As(err, &refusal) && (refusal.ErrorCode == secondUnfiltered || refusal.ErrorCode == filterNotUnique) {
		err = outbox.Permanent(fmt.Errorf("the stream %q is a work queue, and another consumer takes %q; "+
			"delete that one, or use a stream with limits or interest retention: %w", d.stream, d.topic, err))
	}
	return info, err
}

// succeed prepares for a consumer that goes on where the subscribers' one stopped.
func (d durable) succeed(former *nats.ConsumerInfo, config *nats.ConsumerConfig) error {
	if former.PushBound {
		return fmt.Errorf("subscribers of the group still read through %q; reading starts when they have stopped", former.Name)
	}
	stream, err := d.js.StreamInfo(d.stream)
	if err != nil {
		return err
	}
	if stream.Config.Retention == nats.WorkQueuePolicy { // It allows one consumer, and holds only what is unread.
		return d.remove(former)
	}
	config.DeliverPolicy, config.OptStartSeq = nats.DeliverByStartSequencePolicy, acknowledged(former)+1
	return nil
}

func (d durable) remove(former *nats.ConsumerInfo) error {
	err := d.js.DeleteConsumer(d.stream, former.Name)
	switch {
	case err == nil:
		d.logger.Info("Removed the NATS consumer of the group's former subscribers", watermill.LogFields{"stream": d.stream, "consumer": former.Name})
	case !errors.Is(err, nats.ErrConsumerNotFound):
		return fmt.Errorf("nats: delete the replaced consumer %q: %w", former.Name, err)
	}
	return nil
}

// acknowledged returns the stream sequence up to which a consumer is done.
func acknowledged(consumer *nats.ConsumerInfo) uint64 {
	return max(consumer.AckFloor.Stream, max(consumer.Config.OptStartSeq, 1)-1)
}

// findFault says why a consumer that somebody else made or changed would skip messages, or returns "".
func findFault(config nats.ConsumerConfig, topic string) string {
	switch {
	case config.DeliverSubject != "":
		return "it is a push consumer"
	case config.FilterSubject != topic:
		return fmt.Sprintf("its filter_subject is not %q", topic)
	case config.AckPolicy != nats.AckExplicitPolicy:
		return "its ack_policy is not explicit"
	case config.MaxDeliver > 0:
		return "its max_deliver gives up on messages"
	case config.HeadersOnly:
		return "headers_only leaves out the payloads"
	case config.DeliverPolicy != nats.DeliverAllPolicy && config.DeliverPolicy != nats.DeliverByStartSequencePolicy:
		return "its deliver_policy is neither all nor by_start_sequence"
	}
	return ""
}
