package rabbitmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// RabbitMQ gives these facts in its refusals alone.
var (
	sizeExceeded      = regexp.MustCompile(`larger than (?:configured )?max size (\d+)`)
	durabilityDiffers = regexp.MustCompile(`inequivalent arg '(?:durable|auto_delete)'`)
)

// channel is a channel in confirm mode.
type channel struct {
	*connection
	amqp    *amqp091.Channel
	barrier chan struct{} // a send on it proves that all earlier returns are in the list
	ended   chan struct{}
	cause   error // set once it has ended

	mu       sync.Mutex
	returned []amqp091.Return
}

// sending is a message that waits for its confirm.
type sending struct {
	to      *route
	headers amqp091.Table
	body    []byte
	confirm *amqp091.DeferredConfirmation
}

func (ch *channel) Alive() bool { return !ch.amqp.IsClosed() }

func (c *connection) openChannel() (*channel, error) {
	opened, err := c.amqp.Channel()
	if err == nil {
		err = opened.Confirm(false)
	}
	if err != nil {
		return nil, outbox.Unavailable(fmt.Errorf("rabbitmq: open a channel: %w", err))
	}
	ch := &channel{connection: c, amqp: opened, barrier: make(chan struct{}), ended: make(chan struct{})}
	go ch.listen(opened.NotifyReturn(make(chan amqp091.Return)), opened.NotifyClose(make(chan *amqp091.Error, 1)))
	return ch, nil
}

// listen collects returns. The client hands each one over before it reads that message's confirm.
func (ch *channel) listen(returns <-chan amqp091.Return, closes <-chan *amqp091.Error) {
	defer close(ch.ended)
	for {
		select {
		case <-ch.barrier:
		case returned, open := <-returns:
			if !open {
				ch.end(<-closes)
				return
			}
			ch.mu.Lock()
			ch.returned = append(ch.returned, returned)
			ch.mu.Unlock()
		}
	}
}

func (ch *channel) end(cause *amqp091.Error) {
	if cause == nil {
		ch.cause = amqp091.ErrClosed
		return
	}
	ch.cause = cause
	if match := sizeExceeded.FindStringSubmatch(cause.Reason); match != nil {
		limit, _ := strconv.ParseInt(match[1], 10, 64) // Zero stands for unknown.
		ch.maxBody.Store(limit)
	}
}

// await returns nil if the message was confirmed and not returned.
func (ch *channel) await(ctx context.Context, s sending) error {
	select {
	case <-s.confirm.Done():
	case <-ctx.Done():
		go ch.awaitLate(s)
		return outbox.Unavailable(fmt.Errorf("rabbitmq: the broker did not confirm: %w", ctx.Err()))
	}
	switch returned := ch.takeReturn(s); {
	case returned && s.to.exchange == "":
		return relay.Refusal(fmt.Errorf("%w: the queue %q does not exist", ErrUnroutable, s.to.key))
	case returned:
		return relay.Refusal(fmt.Errorf("%w: bind a queue to the exchange %q for the routing key %q", ErrUnroutable, s.to.exchange, s.to.key))
	case s.confirm.Acked():
		return nil
	case ch.Alive():
		return outbox.Unavailable(errors.New("rabbitmq: the broker rejected the message; its queue may be full"))
	}
	return ch.failure(s)
}

// awaitLate keeps a late return from being taken for another message's, and gives up a channel that has gone silent.
func (ch *channel) awaitLate(s sending) {
	select {
	case <-s.confirm.Done():
		ch.takeReturn(s)
	case <-time.After(ch.timeout):
		_ = ch.amqp.Close() // Its other messages fail, and the next gets a new channel.
	}
}

// failure explains to one of its messages why the channel closed.
func (ch *channel) failure(s sending) error {
	<-ch.ended
	if err := ch.checkBody(s.body); err != nil {
		return err
	}
	err := fmt.Errorf("rabbitmq: the channel closed before the confirm: %w", ch.cause)
	if s.to.refusalIn(err) == amqp091.AccessRefused && ch.connection.Alive() {
		return err
	}
	return outbox.Unavailable(err)
}

// takeReturn reports whether the message came back. A return has no delivery tag, so it is known by its content.
func (ch *channel) takeReturn(s sending) bool {
	select {
	case ch.barrier <- struct{}{}:
	case <-ch.ended:
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	i := slices.IndexFunc(ch.returned, s.matches)
	if i >= 0 {
		ch.returned = slices.Delete(ch.returned, i, i+1)
	}
	return i >= 0
}

func (s sending) matches(returned amqp091.Return) bool {
	for name, value := range s.headers {
		if text, ok := value.(string); ok && returned.Headers[name] != text {
			return false
		}
	}
	return returned.Exchange == s.to.exchange && returned.RoutingKey == s.to.key && bytes.Equal(returned.Body, s.body)
}
