package rabbitmq

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/lazy"
)

// topicState is what a connection knows of a topic.
type topicState struct {
	route lazy.Value[*route]
	slot  *lazy.Value[*channel]
	// closesChannels is true from a refusal that closed its channel until its next confirm.
	closesChannels atomic.Bool
}

// route is where a topic's messages go.
type route struct {
	exchange, key string
	// stale is true once its exchange or queue may be gone, and must be declared again.
	stale atomic.Bool
}

func (r *route) Alive() bool { return !r.stale.Load() }

// topic returns a topic's state. Topics take the channels in turn, and keep theirs.
func (c *connection) topic(name string) *topicState {
	known, ok := c.topics.Load(name)
	if !ok {
		slot := &c.channels[int(c.topicCount.Add(1))%len(c.channels)]
		known, _ = c.topics.LoadOrStore(name, &topicState{slot: slot})
	}
	return known.(*topicState)
}

// learn notes what the result of a publish shows of its topic.
func (c *connection) learn(topic *topicState, to *route, err error) {
	if err == nil {
		topic.closesChannels.Store(false)
		return
	}
	switch code := to.refusalIn(err); {
	case code != 0:
		topic.closesChannels.Store(true)
		if code == amqp091.NotFound {
			to.stale.Store(true)
		}
	case errors.Is(err, ErrUnroutable) && (to.exchange == "" || declaresItself(c.config)):
		to.stale.Store(true) // Declaring an exchange again would bind no queue.
	}
}

// refusalIn returns the code with which RabbitMQ closed a channel because of this route, or zero.
// All messages on the channel get the same error, and only its text says whose fault it was.
func (r *route) refusalIn(err error) int {
	var refusal *amqp091.Error
	if !errors.As(err, &refusal) || refusal.Code != amqp091.NotFound && refusal.Code != amqp091.AccessRefused {
		return 0
	}
	isOther := func(kind, name string) bool {
		return strings.Contains(refusal.Reason, kind+" '") && !strings.Contains(refusal.Reason, kind+" '"+name+"'")
	}
	// RabbitMQ cuts a long reason short, so that it may name nobody.
	if len(refusal.Reason) < maxShortString && (isOther("exchange", cmp.Or(r.exchange, "amq.default")) || isOther("topic", r.key)) {
		return 0
	}
	return refusal.Code
}
