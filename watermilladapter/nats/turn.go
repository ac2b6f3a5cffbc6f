package nats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/pace"
)

const (
	// callEvery is how often a replica that stands by asks for the reader, and how often the reader tells rivals of itself.
	callEvery = 500 * time.Millisecond
	// A reader counts as frozen when it misses so many calls in a row. One call can go to a reader that is just leaving.
	callTimeout    = time.Second
	maxMissedCalls = 5
)

var errReplaced = errors.New("nats: another replica has taken over")

// takeTurns runs read whenever no other replica with the same name does, until it fails or ctx ends.
//
// The reader listens on a subject and answers the others' calls. Turns can overlap for a moment, until the older
// hears of the newer. They only save work: the order does not depend on them.
func takeTurns(ctx context.Context, conn *nats.Conn, name string, read func(context.Context) error) error {
	subject := fmt.Sprintf("%s.gormbox.%.16x", cmp.Or(conn.Opts.InboxPrefix, "_INBOX"), sha256.Sum256([]byte(name)))
	for {
		if err := standBy(ctx, conn, subject); err != nil {
			return fmt.Errorf("nats: stand by: %w", err)
		}
		if err := holdTurn(ctx, conn, subject, read); !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// standBy returns nil once there is no reader, or one that does not answer.
func standBy(ctx context.Context, conn *nats.Conn, subject string) error {
	for missed := 0; missed < maxMissedCalls; {
		_, err := request(ctx, conn, subject, nil, callTimeout)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(conn.LastError(), nats.ErrPermissionViolation):
			return fmt.Errorf("replicas choose their reader on %s; let the user publish and subscribe there: %w", subject, conn.LastError())
		case errors.Is(err, nats.ErrNoResponders):
			return nil
		case errors.Is(err, context.DeadlineExceeded):
			missed++
		case err != nil:
			return err
		default:
			missed = 0
			pace.Sleep(ctx, callEvery)
		}
	}
	return nil
}

// holdTurn runs read, and ends its context when a newer turn is heard of or the connection is lost.
func holdTurn(ctx context.Context, conn *nats.Conn, subject string, read func(context.Context) error) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	rank := fmt.Sprintf("%020d %s", time.Now().UnixNano(), nats.NewInbox()) // With clocks that differ, an older turn may win.
	listener, err := conn.Subscribe(subject, func(call *nats.Msg) {
		if string(call.Data) > rank {
			end(errReplaced)
		} else if call.Reply != "" {
			_ = call.Respond(nil)
		}
	})
	if err != nil {
		return fmt.Errorf("nats: start reading: %w", err)
	}
	defer func() { _ = listener.Unsubscribe() }()
	calls.Go(func() {
		for ; ctx.Err() == nil; pace.Sleep(ctx, callEvery) {
			if err := conn.Publish(subject, []byte(rank)); err != nil {
				end(fmt.Errorf("nats: the connection is lost: %w", err))
			}
		}
	})
	end(read(ctx))
	return context.Cause(ctx)
}

func request(ctx context.Context, conn *nats.Conn, subject string, data []byte, timeout time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return conn.RequestWithContext(ctx, subject, data)
}
