// Package local delivers events to consumers in the outbox's own database, without a broker.
//
//	forwarder, err := watermilladapter.NewForwarder(store, local.NewPublisher(), watermilladapter.Config{})
//	consumer, err := inbox.NewConsumer(db, local.NewSource(), inbox.ConsumerConfig{Group: "books"})
//
// A consumer subscribes its group to the topics of its handlers. From then on the group gets their events, also while it is stopped.
package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// ErrNoSubscriber reports a topic that no group has subscribed to. Its events are held until one does.
var ErrNoSubscriber = errors.New("local: no consumer has a handler for the topic")

var errNoForwarder = errors.New("local: the publisher works only for a forwarder, and needs the context of its messages")

// storeTimeout bounds the wait for a database that has gone silent.
const storeTimeout = 15 * time.Second

// NewSource returns the source for inbox.NewConsumer.
func NewSource() message.Subscriber { return intake.Local{} }

// NewPublisher returns the publisher for a forwarder. It stores each event for every group that has subscribed to its topic.
func NewPublisher() message.Publisher {
	return &publisher{waiting: map[storeaccess.Internals]map[string]*batch{}}
}

// publisher gathers the messages that arrive while it stores others.
type publisher struct {
	mu sync.Mutex
	// waiting has the next batch of each topic. A store is in it while a goroutine works for that store.
	waiting map[storeaccess.Internals]map[string]*batch
}

type batch struct {
	messages []*message.Message
	done     chan struct{}
	err      error
}

func (p *publisher) Publish(topic string, messages ...*message.Message) error {
	if len(messages) == 0 {
		return nil
	}
	ctx := messages[0].Context()
	store := storeaccess.FromContext(ctx)
	if store == nil {
		return outbox.Unavailable(errNoForwarder)
	}
	b := p.join(store, topic, messages)
	select {
	case <-b.done:
		return outbox.Unavailable(b.err)
	case <-ctx.Done():
		return outbox.Unavailable(ctx.Err())
	}
}

func (p *publisher) join(store storeaccess.Internals, topic string, messages []*message.Message) *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting[store] == nil {
		p.waiting[store] = map[string]*batch{}
		go p.work(store)
	}
	b := p.waiting[store][topic]
	if b == nil {
		b = &batch{done: make(chan struct{})}
		p.waiting[store][topic] = b
	}
	b.messages = append(b.messages, messages...)
	return b
}

func (p *publisher) work(store storeaccess.Internals) {
	for batches := p.take(store); len(batches) > 0; batches = p.take(store) {
		for topic, b := range batches {
			b.err = deliver(store, topic, b.messages)
			close(b.done)
		}
	}
}

// take returns the batches that wait. If there are none, the goroutine must end.
func (p *publisher) take(store storeaccess.Internals) map[string]*batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	batches := p.waiting[store]
	p.waiting[store] = map[string]*batch{}
	if len(batches) == 0 {
		delete(p.waiting, store)
	}
	return batches
}

func deliver(store storeaccess.Internals, topic string, messages []*message.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	subscribers, err := store.Subscribers(ctx, topic)
	if err != nil {
		return err
	}
	if len(subscribers) == 0 {
		return fmt.Errorf("%w %q; start one on local.NewSource, or route the topic to a broker", ErrNoSubscriber, topic)
	}
	stored := intake.ToStored(topic, messages)
	for name, remember := range subscribers {
		group, err := store.InGroup(name)
		if err != nil {
			return err
		}
		if err := group.Receive(ctx, stored, remember); err != nil {
			return err
		}
	}
	return nil
}

func (*publisher) Close() error { return nil }
