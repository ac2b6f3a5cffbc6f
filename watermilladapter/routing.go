package watermilladapter

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/outbox"
)

// ErrNoRoute reports a topic that a [RoutingPublisher] has no publisher for.
var ErrNoRoute = errors.New("outbox: no route takes the topic")

// Routes gives topics their publishers. A key is a topic's name, or the start of names followed by "*".
// A name wins over a pattern, and a longer pattern over a shorter one, so "*" is the default.
type Routes map[string]message.Publisher

// RoutingPublisher is a [message.Publisher] that sends each topic to one of several others.
type RoutingPublisher struct {
	routes     Routes
	prefixes   []string            // of the patterns, the longest first
	publishers []message.Publisher // each once
	close      func() error
}

// NewRoutingPublisher returns a publisher that follows routes. A publisher can have several routes.
func NewRoutingPublisher(routes Routes) (*RoutingPublisher, error) {
	if len(routes) == 0 {
		return nil, errors.New("outbox: a routing publisher needs a route")
	}
	p := &RoutingPublisher{routes: maps.Clone(routes)}
	for _, topics := range slices.Sorted(maps.Keys(routes)) {
		publisher := routes[topics]
		if err := checkRoute(topics, publisher); err != nil {
			return nil, err
		}
		if prefix, isPattern := strings.CutSuffix(topics, "*"); isPattern {
			p.prefixes = append(p.prefixes, prefix)
		}
		// Comparing a value that holds a function or a slice would panic.
		if !reflect.ValueOf(publisher).Comparable() || !slices.Contains(p.publishers, publisher) {
			p.publishers = append(p.publishers, publisher)
		}
	}
	slices.SortFunc(p.prefixes, func(a, b string) int { return len(b) - len(a) })
	p.close = sync.OnceValue(p.closeAll)
	return p, nil
}

// checkRoute refuses what looks like another syntax: it would match nothing, and leave its topics to the default.
func checkRoute(topics string, publisher message.Publisher) error {
	value := reflect.ValueOf(publisher)
	switch {
	case publisher == nil, value.Kind() == reflect.Pointer && value.IsNil():
		return fmt.Errorf("outbox: the route %q has no publisher", topics)
	case topics == "", topics != strings.TrimSpace(topics), strings.ContainsAny(strings.TrimSuffix(topics, "*"), `*?[]{}#>^|\,;+%"'`):
		return fmt.Errorf(`outbox: the route %q must be one topic's name, or the start of names and then "*", such as "billing.*"`, topics)
	}
	return nil
}

// Publish hands messages to the topic's publisher. Without one it returns an [ErrNoRoute]
// that is marked [outbox.Unavailable], so a forwarder holds the events until there is a route.
func (p *RoutingPublisher) Publish(topic string, messages ...*message.Message) error {
	if publisher, named := p.routes[topic]; named {
		return publisher.Publish(topic, messages...)
	}
	for _, prefix := range p.prefixes {
		if strings.HasPrefix(topic, prefix) {
			return p.routes[prefix+"*"].Publish(topic, messages...)
		}
	}
	return outbox.Unavailable(fmt.Errorf("%w %q; add a route for it, or a default", ErrNoRoute, topic))
}

// Close closes each publisher once, and returns all their errors.
func (p *RoutingPublisher) Close() error { return p.close() }

// closeAll works side by side, as a broker that is away can hold its publisher up.
func (p *RoutingPublisher) closeAll() error {
	var closing sync.WaitGroup
	errs := make([]error, len(p.publishers))
	for i, publisher := range p.publishers {
		closing.Go(func() { errs[i] = publisher.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
