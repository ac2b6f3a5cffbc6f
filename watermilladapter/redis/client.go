package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// checkClient refuses a client that never gives up a silent connection.
func checkClient(client redis.UniversalClient) error {
	if client == nil {
		return errors.New("redis: the config needs a Client")
	}
	single, ok := client.(*redis.Client)
	if ok && single.Options().ReadTimeout <= 0 && !single.Options().ContextTimeoutEnabled {
		return errors.New("redis: the client would wait for ever; set its ReadTimeout or ContextTimeoutEnabled")
	}
	return nil
}

// await returns a command's result, or gives up when ctx ends or the time is over. The client alone would stay on its socket.
func await[T any](ctx context.Context, timeout time.Duration, command func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := command(ctx)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("no answer from the server: %w", ctx.Err())
	}
}

// finish is like [await], but goes on for stopGrace after the end of ctx.
func finish[T any](ctx context.Context, command func(context.Context) (T, error)) (T, error) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	return await(longer, commandTimeout, command)
}
