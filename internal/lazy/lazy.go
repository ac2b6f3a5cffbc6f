// Package lazy connects on first use, and again when a connection has died.
package lazy

import (
	"context"
	"fmt"
	"sync/atomic"
)

// Perishable is something that can stop working.
type Perishable interface{ Alive() bool }

// Value makes a value when there is no live one. Callers share one attempt, and each can give up by itself.
type Value[T Perishable] struct{ latest atomic.Pointer[attempt[T]] }

type attempt[T Perishable] struct {
	done  chan struct{}
	value T
	err   error
}

// Get returns the live value, or the result of an attempt to create one.
func (l *Value[T]) Get(ctx context.Context, create func() (T, error)) (value T, err error) {
	a := l.latest.Load()
	if a == nil || a.spent() {
		if fresh := (&attempt[T]{done: make(chan struct{})}); l.latest.CompareAndSwap(a, fresh) {
			go func() {
				defer close(fresh.done)
				fresh.value, fresh.err = create()
			}()
		}
		a = l.latest.Load()
	}
	if a.finished() {
		return a.value, a.err
	}
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return value, fmt.Errorf("the broker does not answer: %w", ctx.Err())
	}
}

func (a *attempt[T]) finished() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (a *attempt[T]) spent() bool { return a.finished() && (a.err != nil || !a.value.Alive()) }
