// Package progress lets the command follow the store's bulk actions.
package progress

import "context"

type key struct{}

// With returns a context that has a bulk action report its total so far after each batch.
func With(ctx context.Context, report func(done int)) context.Context {
	return context.WithValue(ctx, key{}, report)
}

// Report calls the function given to [With], if there is one.
func Report(ctx context.Context, done int) {
	if report, ok := ctx.Value(key{}).(func(int)); ok {
		report(done)
	}
}
