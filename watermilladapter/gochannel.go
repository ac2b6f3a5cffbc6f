package watermilladapter

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/gormbox/gormbox/outbox"
)

// goChannelPublisher reads a GoChannel's private fields. Its Publish returns nil when nobody subscribes, and when
// a subscriber leaves without the message. Nothing else tells those from an acknowledgement.
type goChannelPublisher struct {
	channel     *gochannel.GoChannel
	closing     leaving
	lock        *sync.RWMutex
	subscribers reflect.Value // a map from a topic to its subscribers
}

// leaving is closed when a subscriber, or the channel, starts to close.
type leaving = chan struct{}

// NewGoChannelPublisher returns a publisher that fails unless a topic has subscribers, and all of them have acknowledged.
// The channel needs BlockPublishUntilSubscriberAck. [NewForwarder] calls this for a bare channel;
// call it yourself for one that goes into a decorator or a route.
func NewGoChannelPublisher(channel *gochannel.GoChannel) (message.Publisher, error) {
	value := reflect.ValueOf(channel)
	config := private[gochannel.Config](value, "config")
	if config != nil && !config.BlockPublishUntilSubscriberAck {
		return nil, errors.New("outbox: Watermill's GoChannel reports success before a subscriber has the message, and keeps no order; " +
			"set its BlockPublishUntilSubscriberAck, or set Config.TrustPublisher to accept that")
	}
	closing, lock, subscribers := private[leaving](value, "closing"), private[sync.RWMutex](value, "subscribersLock"), fieldAt(value, "subscribers")
	if config == nil || closing == nil || lock == nil || !listsSubscribers(subscribers) {
		return nil, errors.New("outbox: this GoChannel does not show its subscribers; use the Watermill in gormbox's go.mod, or subscribe first and " + vouch)
	}
	return goChannelPublisher{channel, *closing, lock, subscribers}, nil
}

func listsSubscribers(subscribers reflect.Value) bool {
	if subscribers.Kind() != reflect.Map || subscribers.Type().Key() != reflect.TypeFor[string]() {
		return false
	}
	list := subscribers.Type().Elem()
	return list.Kind() == reflect.Slice && list.Elem().Kind() == reflect.Pointer && private[leaving](reflect.New(list.Elem().Elem()), "closing") != nil
}

// private returns a struct's unexported field, or nil if it has no such field of that type.
func private[T any](owner reflect.Value, name string) *T {
	field := fieldAt(owner, name)
	if !field.CanAddr() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

func (p goChannelPublisher) Publish(topic string, messages ...*message.Message) error {
	subscribers := p.subscribersOf(topic)
	if len(subscribers) == 0 {
		return outbox.Unavailable(fmt.Errorf("outbox: nobody subscribes to %q on the GoChannel", topic))
	}
	if err := p.channel.Publish(topic, messages...); err != nil {
		return outbox.Unavailable(err)
	}
	if hasLeft(p.closing) || slices.ContainsFunc(subscribers, hasLeft) {
		return outbox.Unavailable(fmt.Errorf("outbox: a subscriber of %q has left the GoChannel, perhaps without the message", topic))
	}
	return nil
}

func (p goChannelPublisher) Close() error { return p.channel.Close() }

func (p goChannelPublisher) subscribersOf(topic string) (subscribers []leaving) {
	p.lock.RLock()
	defer p.lock.RUnlock()
	if list := p.subscribers.MapIndex(reflect.ValueOf(topic)); list.IsValid() {
		for _, subscriber := range list.Seq2() {
			subscribers = append(subscribers, *private[leaving](subscriber, "closing"))
		}
	}
	return subscribers
}

func hasLeft(subscriber leaving) bool {
	select {
	case <-subscriber:
		return true
	default:
		return false
	}
}
