package inbox

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// storeTimeout bounds a call to the database, which gets a second more for each MiB.
	storeTimeout = 10 * time.Second
	// storePause is the time between two attempts to store a batch, and the shortest between two looks at a full backlog.
	storePause = 250 * time.Millisecond
	// patience is how long a reader keeps its place at the broker while it cannot reach the database.
	patience = 10 * time.Second
)

// reading takes one topic from the source to the group's store.
type reading struct {
	reader intake.Reader
	store  storeaccess.Group
	config *ConsumerConfig
	topic  string
	// room is how many more messages may be stored before the backlog is counted again.
	room atomic.Int64
}

func newReading(source message.Subscriber, store storeaccess.Group, config *ConsumerConfig, topic string) *reading {
	r := &reading{reader: subscriberReader{source}, store: store, config: config, topic: topic}
	if ordered, ok := source.(intake.Source); ok {
		r.reader = ordered.Reader
	}
	return r
}

// step reads until the first error. It asks the database first, so that a replica which cannot store
// takes no messages: each hand-over can count towards a queue's delivery limit.
func (r *reading) step(ctx context.Context) (time.Duration, error) {
	if err := r.measureRoom(ctx); err != nil {
		return 0, err
	}
	// If it was the database that ended the reading, the next step finds that out.
	return storePause, outbox.Unavailable(r.reader.Read(ctx, r.config.Group, r.topic, r.keep))
}

// measureRoom grants a tenth of the bound at a time, as several replicas may read a topic's partitions.
func (r *reading) measureRoom(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	bound := r.config.MaxBacklog
	backlog, err := r.store.Backlog(ctx, r.topic, bound)
	if err != nil {
		backlog = bound
	}
	r.room.Store(int64(min(bound-backlog, bound/10+1)))
	return err
}

// keep implements [intake.Store].
func (r *reading) keep(ctx context.Context, batch []*message.Message) error {
	for messages, failures := intake.ToStored(r.topic, batch), 0; len(messages) > 0; {
		room, err := r.awaitRoom(ctx)
		if err != nil {
			return err
		}
		n := min(room, len(messages))
		err = r.receive(ctx, messages[:n])
		if err == nil {
			r.room.Add(int64(-n))
			messages = messages[n:]
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures++
		r.config.Logger.Warn("inbox: cannot store messages; will retry", "topic", r.topic, "error", err, "failures", failures)
		r.room.Store(0) // Measuring it again shows whether the database is there.
		r.store.Reconnect(ctx)
		pace.Sleep(ctx, storePause*time.Duration(min(failures, 8)))
	}
	return nil
}

// awaitRoom gives up only when the database has long been out of reach, as another replica may reach it.
func (r *reading) awaitRoom(ctx context.Context) (room int, _ error) {
	for lastAnswer, pause := time.Now(), time.Duration(0); ctx.Err() == nil; {
		if room := r.room.Load(); room > 0 {
			return int(room), nil
		}
		pace.Sleep(ctx, pause)
		start := time.Now()
		err := r.measureRoom(ctx)
		if err == nil {
			lastAnswer = time.Now()
		} else if time.Since(lastAnswer) >= patience {
			return 0, fmt.Errorf("the database is out of reach: %w", err)
		}
		pause = min(max(storePause, 5*time.Since(start)), 2*time.Second)
	}
	return 0, ctx.Err()
}

func (r *reading) receive(ctx context.Context, messages []outbox.Message) error {
	size := 0
	for _, m := range messages {
		size += len(m.Payload)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout+time.Duration(size>>20)*time.Second)
	defer cancel()
	return r.store.Receive(ctx, messages, r.config.Remember)
}
