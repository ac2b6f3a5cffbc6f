package rabbitmq

import (
	"context"
	"fmt"
	"sync/atomic"
)

// perishable is something that can stop working.
type perishable interface{ alive() bool }

// lazy makes a value when there is no live one. Callers share one attempt, and each can give up by itself.
type lazy[T perishable] struct{ latest atomic.Pointer[attempt[T]] }

type attempt[T perishable] struct {
	done  chan struct{}
	value T
	err   error
}

func (l *lazy[T]) get(ctx context.Context, create func() (T, error)) (value T, err error) {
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
		return value, fmt.Errorf("rabbitmq: the broker does not answer: %w", ctx.Err())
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

func (a *attempt[T]) spent() bool { return a.finished() && (a.err != nil || !a.value.alive()) }
