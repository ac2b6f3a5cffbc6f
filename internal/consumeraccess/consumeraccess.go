// Package consumeraccess lets outboxtest run a consumer's handlers.
package consumeraccess

import (
	"context"

	"github.com/gormbox/gormbox/outbox"
)

// RunNow runs the handler for a message, unless it has committed for that one before. It reports whether the consumer reads the topic.
type RunNow func(ctx context.Context, m *outbox.Message) (readsTopic bool, err error)

// Handle is embedded in a consumer. It adds no exported name to it.
type Handle struct{ hidden RunNow }

// NewHandle returns the handle for a consumer's function.
func NewHandle(run RunNow) Handle { return Handle{run} }

func (h Handle) runNow() RunNow { return h.hidden }

// Holder is anything that embeds a [Handle].
type Holder interface{ runNow() RunNow }

// Of returns a consumer's function.
func Of(consumer Holder) RunNow { return consumer.runNow() }
