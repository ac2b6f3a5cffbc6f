package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// Untyped is the event type of a message that names none, as one from another producer may not. See [Named].
const Untyped = intake.Untyped

// HandlerOption changes which events a handler gets.
type HandlerOption func(*handlerOptions)

type handlerOptions struct{ names []string }

// Named gives a handler the events of further types, such as its event's former names.
func Named(names ...string) HandlerOption {
	return func(o *handlerOptions) { o.names = append(o.names, names...) }
}

// Handle adds the handler for a topic's events that have E's name. E is read as JSON, unless it is an [outbox.Decoder].
// A handler for [outbox.Raw] gets the bytes: of the types that are [Named] or, without any, of all that have no other handler.
//
// What the handler writes through tx commits once for each event, with the events that it stores. After an error or a panic
// that is rolled back, and the event is tried again before its key's later ones. It must return once ctx ends.
//
// Call Handle before Run, which reports any mistake in it. Afterwards it panics.
func Handle[E outbox.Event](c *Consumer, topic string, handle func(ctx context.Context, tx *gorm.DB, event E) error, options ...HandlerOption) {
	var o handlerOptions
	for _, option := range options {
		option(&o)
	}
	names, err := namesOf[E](o.names)
	if handle == nil {
		err = errors.New("it is nil")
	}
	if err = cmp.Or(err, checkTopic(topic)); err != nil {
		err = fmt.Errorf("inbox: the handler for %v on %.80q: %w", reflect.TypeFor[E](), topic, err)
	}
	c.handlers.add(topic, names, err, func(m *outbox.Message) (call, error) {
		event, err := decode[E](m)
		return func(ctx context.Context, tx *gorm.DB) error { return handle(ctx, tx, event) }, err
	})
	if err == nil && c.isLocal() {
		c.store.Announce(topic, c.config.Remember)
	}
}

func checkTopic(topic string) error {
	if topic == "" || topic != strings.TrimSpace(topic) {
		return errors.New("the topic is empty, or has spaces around it")
	}
	return textcheck.Text("the topic", topic, longestName)
}

// handler decodes a message, and returns the call that handles it.
type handler func(*outbox.Message) (call, error)

type call func(ctx context.Context, tx *gorm.DB) error

// anyType is the name under which a topic's handler for all other types stands.
const anyType = ""

// handlers are a consumer's. Once they are sealed, they are read without the lock.
type handlers struct {
	mu       sync.Mutex
	byTopic  map[string]map[string]handler
	mistakes []error
	sealed   bool
}

func (hs *handlers) add(topic string, names []string, mistake error, h handler) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.sealed {
		panic("inbox: Handle was called after the consumer had started")
	}
	if mistake != nil {
		hs.mistakes = append(hs.mistakes, mistake)
		return
	}
	if hs.byTopic == nil {
		hs.byTopic = map[string]map[string]handler{}
	}
	if hs.byTopic[topic] == nil {
		hs.byTopic[topic] = map[string]handler{}
	}
	for _, name := range names {
		if hs.byTopic[topic][name] != nil {
			hs.mistakes = append(hs.mistakes, fmt.Errorf("inbox: the topic %q has two handlers for %q; call both from one, or give the second a group of its own",
				topic, cmp.Or(name, "all other types")))
		}
		hs.byTopic[topic][name] = h
	}
}

// seal ends the adding of handlers, and returns their topics.
func (hs *handlers) seal() ([]string, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.sealed = true
	if len(hs.byTopic) == 0 && len(hs.mistakes) == 0 {
		return nil, errors.New("inbox: the consumer has no handler; call Handle before Run")
	}
	return slices.Sorted(maps.Keys(hs.byTopic)), errors.Join(hs.mistakes...)
}

func (hs *handlers) isSealed() bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.sealed
}

// callFor returns the call that handles a message, or nil if it is to be skipped.
func (hs *handlers) callFor(m *outbox.Message) (call, error) {
	byName, readsTopic := hs.byTopic[m.Topic]
	h := byName[m.EventType]
	if h == nil {
		h = byName[anyType]
	}
	switch {
	case !readsTopic: // A newer replica has read it, or an older one.
		return nil, outbox.Unavailable(errors.New("this replica has no handler for the topic"))
	case h == nil && m.EventType == Untyped:
		return nil, outbox.Permanent(errors.New("the message has no event_type; give a handler the option inbox.Named(inbox.Untyped)"))
	case h == nil:
		return nil, nil
	}
	handle, err := h(m)
	if err != nil {
		return nil, outbox.Permanent(fmt.Errorf("cannot decode the payload: %w", err))
	}
	return handle, nil
}
