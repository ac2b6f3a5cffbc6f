package relay

import (
	"context"
	"log/slog"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	logInterval   = time.Second
	maxTopicLines = 10
)

// reports gathers the calls to the logger and the observer that come up under the scheduler's lock.
// They are the application's code, and run once it is released.
type reports struct {
	logger   *slog.Logger
	verb     string
	observer outbox.Observer
	queued   []func()

	lastFailure time.Time // that was logged
	unlogged    int
	// So many changes in the health of topics have been logged in the second that began then.
	topicLines      int
	topicLinesSince time.Time
}

func (r *reports) take() []func() {
	queued := r.queued
	r.queued = nil
	return queued
}

func (r *reports) log(level slog.Level, message string, attributes ...slog.Attr) {
	r.queued = append(r.queued, func() { r.logger.LogAttrs(context.Background(), level, "outbox: "+message, attributes...) })
}

// failure reports every dead letter. It logs other failures once a second, and counts the rest: the store has each one's error.
func (r *reports) failure(record *Record, verdict Verdict, failure *Failure) {
	if verdict == Hold && time.Since(r.lastFailure) < logInterval {
		r.unlogged++
		return
	}
	event := []slog.Attr{
		slog.String("id", record.ID), slog.String("event_type", record.EventType), slog.String("topic", record.Topic),
		slog.Int("attempts", failure.Attempts), slog.String("error", failure.Error),
	}
	if verdict == DeadLetter {
		r.queued = append(r.queued, func() { r.observer.DeadLetter(&record.Message) })
		r.log(slog.LevelError, "the event is a dead letter", event...)
		return
	}
	r.log(slog.LevelWarn, "cannot "+r.verb+" the event; will retry", append(event, slog.Int("other_failures", r.unlogged))...)
	r.lastFailure, r.unlogged = time.Now(), 0
}

// topic logs a change in a topic's health, unless there have just been many.
func (r *reports) topic(level slog.Level, message string, t *topic) {
	if time.Since(r.topicLinesSince) >= logInterval {
		r.topicLines, r.topicLinesSince = 0, time.Now()
	}
	r.topicLines++
	switch {
	case r.topicLines > maxTopicLines:
	case t.lastError == "":
		r.log(level, message, slog.String("topic", t.name))
	default:
		r.log(level, message, slog.String("topic", t.name), slog.String("error", t.lastError))
	}
}
