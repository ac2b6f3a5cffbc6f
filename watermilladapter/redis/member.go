package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// A member renews the entries that it works on. Others take them over once they are abandoned.
	renewEvery     = time.Second
	abandonedAfter = 10 * time.Second
	// goneAfter is when the name of a silent member that holds nothing is removed from its group.
	goneAfter = time.Minute
	// How often a member looks again while another's entries are in its way, and while the stream has nothing new.
	standbyPoll = 250 * time.Millisecond
	idlePoll    = 500 * time.Millisecond
	// How long the server may take to answer. The client's own timeouts are usually shorter.
	waitTimeout    = 5 * time.Second
	commandTimeout = 30 * time.Second
	// stopGrace is how long a member that stops still waits for a command that changes what it holds.
	stopGrace = 500 * time.Millisecond
)

// member reads a stream for a consumer group. It takes no new entry while an abandoned one is pending.
type member struct {
	client              redis.UniversalClient
	logger              watermill.LoggerAdapter
	stream, group, name string
	joined              time.Time
	// sideBySide lets it pass the entries of members that have shown life since it joined. Otherwise it passes no pending entry.
	sideBySide bool
}

func newMember(client redis.UniversalClient, logger watermill.LoggerAdapter, stream, group string) *member {
	return &member{client: client, logger: logger, stream: stream, group: group, name: watermill.NewShortUUID(), joined: time.Now()}
}

// join makes the group, at the start of the stream, unless it exists.
func (m *member) join(ctx context.Context) error {
	_, err := await(ctx, commandTimeout, func(ctx context.Context) (any, error) {
		err := m.release(ctx).Err() // Unlike XGROUP CREATE, this works on a server whose memory is full.
		if refusedWith(err, "NOGROUP") {
			err = m.client.XGroupCreateMkStream(ctx, m.stream, m.group, "0").Err()
		}
		return nil, err
	})
	switch {
	case err == nil, refusedWith(err, "BUSYGROUP"):
		return nil
	case refusedWith(err, "WRONGTYPE"):
		return outbox.Permanent(fmt.Errorf("redis: the key %q is not a stream; rename the key or the topic: %w", m.stream, err))
	}
	return fmt.Errorf("redis: join the group %q of the stream %q: %w", m.group, m.stream, err)
}

// leave hands back what the member holds. If that fails, the others wait until it counts as abandoned.
func (m *member) leave(ctx context.Context) {
	_, _ = await(context.WithoutCancel(ctx), stopGrace, func(ctx context.Context) (any, error) { return m.release(ctx).Result() })
}

func (m *member) release(ctx context.Context) *redis.Cmd {
	return m.run(ctx, releaseScript, intake.MaxBatch, goneAfter.Milliseconds())
}

func (m *member) run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	return script.Run(ctx, m.client, []string{m.stream}, append([]any{m.group, m.name}, args...)...)
}

// next waits for the member's turn and for entries, and takes at most limit. Those that it has not acknowledged come again.
func (m *member) next(ctx context.Context, limit int) ([]redis.XMessage, error) {
	for ctx.Err() == nil {
		entries, end, err := m.take(ctx, limit)
		switch {
		case len(entries) > 0:
			return entries, nil
		case err == nil && end == "":
			pace.Sleep(ctx, standbyPoll)
		case err == nil:
			err = m.waitPast(ctx, end)
		}
		if err != nil {
			return nil, fmt.Errorf("redis: read the stream %q: %w", m.stream, err)
		}
	}
	return nil, ctx.Err()
}

var errTrimmed = errors.New("they were trimmed or deleted; trim only behind the groups")

// take returns entries, or else the stream's last ID, or neither if another member's entries are in the way.
func (m *member) take(ctx context.Context, limit int) (entries []redis.XMessage, end string, err error) {
	var passUnder time.Duration
	if m.sideBySide {
		const clockSlack = 100 * time.Millisecond
		passUnder = time.Since(m.joined) - clockSlack
	}
	reply, err := finish(ctx, func(ctx context.Context) ([]any, error) {
		return m.run(ctx, takeScript, limit, intake.MaxBatchBytes, abandonedAfter.Milliseconds(), passUnder.Milliseconds()).Slice()
	})
	if err != nil {
		return nil, "", err
	}
	taken, lost, end := reply[0].([]any), reply[1].(int64), reply[2].(string)
	if lost > 0 {
		m.logger.Error("Redis has lost entries that nobody had acknowledged", errTrimmed,
			watermill.LogFields{"topic": m.stream, "group": m.group, "entries": lost})
	}
	for _, entry := range taken {
		entries = append(entries, parseEntry(entry.([]any)))
	}
	return entries, end, nil
}

// waitPast waits a while for an entry after the ID. It takes nothing, so the loss of its answer does no harm.
func (m *member) waitPast(ctx context.Context, id string) error {
	_, err := await(ctx, waitTimeout, func(ctx context.Context) ([]redis.XStream, error) {
		return m.client.XRead(ctx, &redis.XReadArgs{Streams: []string{m.stream, id}, Count: 1, Block: idlePoll}).Result()
	})
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

// holdDuring keeps the member's entries from the others while work runs, and while the server can be reached.
func (m *member) holdDuring(ctx context.Context, work func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	var renewals sync.WaitGroup
	defer renewals.Wait()
	defer cancel()
	renewals.Go(func() {
		for pace.Sleep(ctx, renewEvery) {
			_, _ = finish(ctx, func(ctx context.Context) (any, error) { return m.run(ctx, renewScript).Result() })
		}
	})
	return work()
}

func (m *member) ack(ctx context.Context, entries []redis.XMessage) error {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	_, err := finish(ctx, func(ctx context.Context) (int64, error) {
		return m.client.XAck(ctx, m.stream, m.group, ids...).Result()
	})
	if err != nil {
		return fmt.Errorf("redis: acknowledge entries of the stream %q: %w", m.stream, err)
	}
	return nil
}

// refusedWith looks for an error's code anywhere in its text, since Redis 6 wraps the errors of scripts.
func refusedWith(err error, code string) bool {
	return err != nil && strings.Contains(err.Error(), code)
}
