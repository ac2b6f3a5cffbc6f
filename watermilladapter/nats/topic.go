package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/lazy"
)

// How long a look at a stream holds. A question that gets no answer delays the topic, so it is asked less often.
const (
	recheckAnswered   = time.Second
	recheckUnanswered = time.Minute
	recheckForbidden  = 24 * time.Hour
)

// topicState is what a publisher knows of a topic's stream.
type topicState struct {
	current lazy.Value[verdict]
	drops   error // of the last look that was answered; looks do not overlap
}

// verdict is the result of one look at a stream.
type verdict struct {
	drops      error // why the stream would drop unread messages
	notCreated error // why it could not be made
	expires    time.Time
}

func (v verdict) Alive() bool { return time.Now().Before(v.expires) }

// prepare makes a topic's stream if that is wanted, and returns a recent verdict on it.
func (p *Publisher) prepare(ctx context.Context, topic string) (verdict, error) {
	known, ok := p.topics.Load(topic)
	if !ok {
		known, _ = p.topics.LoadOrStore(topic, &topicState{})
	}
	state := known.(*topicState)
	return state.current.Get(ctx, func() (verdict, error) { return p.inspect(topic, state), nil })
}

func (p *Publisher) inspect(topic string, state *topicState) verdict {
	subjects := p.config.SubjectCalculator("", topic)
	var notCreated error
	stream, err := p.js.StreamNameBySubject(subjects.Primary, lookupTimeout)
	if err != nil && p.config.JetStream.AutoProvision {
		notCreated = createStream(p.js, topic, subjects.All(), p.logger)
	}
	if err == nil && !p.allowDrops {
		var cause string
		cause, err = findDrops(p.js, stream, subjects.Primary)
		if cause != "" {
			state.drops = fmt.Errorf("nats: the stream %q drops messages that nobody has read: %s, "+
				"or pass nats.AllowDrops() (allow_drops=true in a URL)", stream, cause)
		} else if err == nil {
			state.drops = nil
		}
	}
	lifetime := recheckAnswered
	if state.drops == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout)) {
		lifetime = recheckUnanswered
		if errors.Is(p.conn.LastError(), nats.ErrPermissionViolation) {
			lifetime = recheckForbidden
		}
	}
	if errors.Is(err, nats.ErrNoMatchingStream) && p.config.JetStream.AutoProvision && notCreated == nil {
		state.drops = nil // The stream that dropped messages has been replaced.
	}
	return verdict{drops: state.drops, notCreated: notCreated, expires: time.Now().Add(lifetime)}
}
