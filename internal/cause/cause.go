// Package cause carries the event that a consumer is handling to the writes of its handler.
package cause

import "context"

// Event is the one that is being handled.
type Event struct{ ID, CorrelationID string }

type key struct{}

// With returns the context for a handler of event.
func With(ctx context.Context, event Event) context.Context {
	return context.WithValue(ctx, key{}, event)
}

// Of returns the event that ctx is handling, if any.
func Of(ctx context.Context) (Event, bool) {
	event, ok := ctx.Value(key{}).(Event)
	return event, ok
}
