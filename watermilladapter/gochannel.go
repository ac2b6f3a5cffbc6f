package watermilladapter

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/outbox"
)

const channelPackage = "/pubsub/gochannel"

// channel is one of Watermill's GoChannels. Its Publish returns nil when nobody subscribes, and when a subscriber
// leaves without the message. Only its private fields tell those from an acknowledgement.
type channel struct {
	value reflect.Value
	takes func(topic string) bool
}

// leaving is closed when a subscriber starts to leave.
type leaving = chan struct{}

func judgeChannel(publisher reflect.Value) hazard {
	blocks := fieldAt(publisher, "config", "BlockPublishUntilSubscriberAck")
	if blocks.Kind() != reflect.Bool || !blocks.Bool() {
		return hazard{
			"reports success before a subscriber has the message, and keeps no order",
			"set its BlockPublishUntilSubscriberAck, or set Config.TrustPublisher to accept that",
		}
	}
	if !hasKnownFields(publisher) {
		return hazard{"drops messages while nobody subscribes, which this version does not show", "subscribe first, and " + vouch}
	}
	return hazard{}
}

func hasKnownFields(publisher reflect.Value) bool {
	subscribers := fieldAt(publisher, "subscribers")
	if subscribers.Kind() != reflect.Map || subscribers.Type().Key() != reflect.TypeFor[string]() {
		return false
	}
	list := subscribers.Type().Elem()
	if list.Kind() != reflect.Slice || list.Elem().Kind() != reflect.Pointer {
		return false
	}
	return private[sync.RWMutex](publisher, "subscribersLock") != nil && private[leaving](publisher, "closing") != nil &&
		private[leaving](reflect.New(list.Elem().Elem()), "closing") != nil
}

// private returns a struct's unexported field, or nil if it has no such field of that type.
func private[T any](owner reflect.Value, name string) *T {
	field := fieldAt(owner, name)
	if !field.CanAddr() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}

// guard fails a publish unless the topic had subscribers, and all of them stayed until it returned.
func (c channel) guard(publish publishFunc) publishFunc {
	return func(topic string, messages ...*message.Message) error {
		if !c.takes(topic) {
			return publish(topic, messages...)
		}
		subscribers := c.subscribers(topic)
		if len(subscribers) == 0 {
			return outbox.Unavailable(fmt.Errorf("outbox: nobody subscribes to %q on the GoChannel; subscribe, or set Config.TrustPublisher to drop its events", topic))
		}
		if err := publish(topic, messages...); err != nil {
			return err
		}
		if hasLeft(*private[leaving](c.value, "closing")) || slices.ContainsFunc(subscribers, hasLeft) {
			return outbox.Unavailable(fmt.Errorf("outbox: a subscriber of %q has left the GoChannel, perhaps without the message", topic))
		}
		return nil
	}
}

func (c channel) subscribers(topic string) (subscribers []leaving) {
	lock := private[sync.RWMutex](c.value, "subscribersLock")
	lock.RLock()
	defer lock.RUnlock()
	if list := fieldAt(c.value, "subscribers").MapIndex(reflect.ValueOf(topic)); list.IsValid() {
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
