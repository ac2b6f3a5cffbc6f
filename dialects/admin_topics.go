package dialects

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

const (
	maxStatusTopics = 20
	// A state with more events than topicSample is read in windows that are spread over its positions.
	topicSample, topicWindow = 10_000, 500
	// topicSearch is how many more events are read in each place where a small topic is likely to be.
	topicSearch = 2000
	// behindAfter is the age from which a topic that has no failure is behind.
	behindAfter = time.Minute
)

// sampledEvent is what the status by topic reads of an event.
type sampledEvent struct {
	seq   int64
	topic string
	// since is when it was stored or fell due, and readAt when it was read.
	since, readAt time.Time
	// health is what the event shows of its topic.
	health outbox.TopicHealth
	tried  bool
	// weight is how many events it stands for. It is zero for one that was looked for, and not drawn.
	weight float64
}

// topicTally sums up a topic's sampled events.
type topicTally struct {
	outbox.TopicStatus
	// witness is the event whose error explains the health best.
	witness sampledEvent
	oldest  time.Time
}

// addTopics fills in the topics of a status that has its counts and forwarders.
func (s *Store) addTopics(ctx context.Context, status *outbox.Status) error {
	tallies := map[string]*topicTally{}
	var now time.Time // One reading gives all ages, or a topic that is read later could pass an older one.
	for _, state := range outbox.UndeliveredStates() {
		total := status.Counts[state]
		if total.N == 0 {
			continue
		}
		err := s.inspect(ctx, outbox.Filter{State: state}, exact, func(on session, q query) error {
			events, complete, err := on.sampleEvents(q, total.N)
			if len(events) > 0 {
				now = events[len(events)-1].readAt
			}
			tally(tallies, state, events, outbox.Count{N: total.N, Estimated: !complete})
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, t := range tallies {
		t.Health, t.OldestAge = t.witness.health, max(0, now.Sub(t.oldest))
		if t.Health == outbox.TopicFlowing && (t.OldestAge > behindAfter || len(status.Forwarders) == 0) {
			t.Health = outbox.TopicBehind
		}
	}
	worst := slices.SortedFunc(maps.Values(tallies), func(a, b *topicTally) int {
		return cmp.Or(severity(b.Health)-severity(a.Health), cmp.Compare(b.OldestAge, a.OldestAge), cmp.Compare(a.Topic, b.Topic))
	})
	status.MoreTopics = max(0, len(worst)-maxStatusTopics)
	return s.read(ctx, largeRead, func(on session) error {
		for _, t := range worst[:len(worst)-status.MoreTopics] {
			if t.witness.health != outbox.TopicFlowing {
				if err := on.each([]any{&t.LastError}, nil, "SELECT last_error FROM {parked} WHERE seq = ?", t.witness.seq); err != nil {
					return err
				}
			}
			status.Topics = append(status.Topics, t.TopicStatus)
		}
		return nil
	})
}

func severity(health outbox.TopicHealth) int {
	return slices.Index([]outbox.TopicHealth{
		outbox.TopicFlowing, outbox.TopicBehind, outbox.TopicSlow, outbox.TopicFailing, outbox.TopicHasDeadLetters,
	}, health)
}

// tally adds one state's events to their topics. If they are a sample, the topics share the total by weight.
func tally(tallies map[string]*topicTally, state outbox.State, events []sampledEvent, total outbox.Count) {
	weights, allWeight := map[string]float64{}, 0.0
	for _, event := range events {
		t := tallies[event.topic]
		if t == nil {
			t = &topicTally{outbox.TopicStatus{Topic: event.topic, Counts: map[outbox.State]outbox.Count{}}, event, event.since}
			tallies[event.topic] = t
		}
		if event.since.Before(t.oldest) {
			t.oldest = event.since
		}
		worse := severity(event.health) - severity(t.witness.health)
		if worse > 0 || worse == 0 && (event.tried || !t.witness.tried) {
			t.witness = event
		}
		weights[event.topic] += event.weight
		allWeight += event.weight
	}
	for topic, weight := range weights {
		if total.Estimated {
			weight *= float64(total.N) / max(allWeight, 1)
		}
		tallies[topic].Counts[state] = outbox.Count{N: max(1, int64(math.Round(weight))), Estimated: total.Estimated}
	}
}

// sampleEvents returns all the events of a state that has about so many or, if those are too many, some of them.
func (s session) sampleEvents(q query, about int64) (events []sampledEvent, complete bool, err error) {
	if about <= topicSample {
		events, err = s.readSample(q.state, 1, q.inState+" ORDER BY seq LIMIT ?", topicSample+1)
		if err != nil || len(events) <= topicSample {
			return events, true, err
		}
	}
	events, err = s.sampleEvenly(q)
	if err != nil {
		return nil, false, err
	}
	likely, err := s.findSmallTopics(q)
	return append(events, likely...), false, err
}

// findSmallTopics looks for topics that fall between the windows. One is among the newest events
// if it is still written to, and among those that are due last if it has just failed.
func (s session) findSmallTopics(q query) ([]sampledEvent, error) {
	events, err := s.readSample(q.state, 0, q.inState+" ORDER BY seq DESC LIMIT ?", topicSearch)
	if err != nil || q.state != outbox.Held {
		return events, err
	}
	dueLast, err := s.numbers("SELECT seq FROM {parked} WHERE due_at IS NOT NULL ORDER BY due_at DESC LIMIT ?", topicSearch)
	if err != nil {
		return nil, err
	}
	for seqs := range slices.Chunk(dueLast, s.dialect.MaxSet) {
		found, err := s.readSample(q.state, 0, " FROM {parked} {where} seq ?", seqs)
		if err != nil {
			return nil, err
		}
		events = append(events, found...)
	}
	return events, nil
}

// sampleEvenly reads windows at even distances, from the oldest event on.
func (s session) sampleEvenly(q query) (events []sampledEvent, _ error) {
	const windows = topicSample / topicWindow
	width, err := s.width(q, q.after, q.upTo)
	if err != nil {
		return nil, err
	}
	stride, cursor := width/windows+1, q.after
	for range 2 * windows { // Each era can add one.
		window, err := s.readSample(q.state, 1, q.inState+" AND seq > ? ORDER BY seq LIMIT ?", cursor, topicWindow)
		if err != nil || len(window) < topicWindow {
			return append(events, window...), err
		}
		lowest, highest := window[0].seq, window[len(window)-1].seq
		cursor = max(highest, lowest+stride-1)
		for i := range window {
			window[i].weight = float64(cursor-lowest+1) / float64(highest-lowest+1)
		}
		events = append(events, window...)
	}
	return events, nil
}

// readSample reads the events that a FROM clause yields, and leaves out those that are not in the state.
func (s session) readSample(state outbox.State, weight float64, from string, args ...any) (events []sampledEvent, _ error) {
	ofState := "{micros created_at}, state, attempts, SUBSTR(last_error, 1, " + strconv.Itoa(max(len(relay.TopicFails), len(relay.TopicIsSlow))) + ")"
	if state == outbox.Pending {
		ofState = "{micros " + dueSince + "}, 'pending', 0, ''"
	}
	var (
		m             outbox.Message
		seq, attempts int64
		now, storedAt *int64
		found, reason string
	)
	err := s.each([]any{&seq, &m.Topic, &m.Key.Type, &m.EventType, &now, &storedAt, &found, &attempts, &reason}, func() {
		if found == string(state) {
			events = append(events, sampledEvent{
				seq: seq, topic: m.TopicOrDefault(), since: timeOf(storedAt), readAt: timeOf(now),
				health: healthShown(state, attempts, reason), tried: attempts > 0, weight: weight,
			})
		}
	}, "SELECT seq, topic, aggregate_type, event_type, {micros {now}}, "+ofState+from, args...)
	return events, err
}

func healthShown(state outbox.State, attempts int64, lastError string) outbox.TopicHealth {
	switch {
	case state == outbox.Dead:
		return outbox.TopicHasDeadLetters
	case state != outbox.Held:
		return outbox.TopicFlowing
	case attempts > 0, strings.HasPrefix(lastError, relay.TopicFails):
		return outbox.TopicFailing
	case strings.HasPrefix(lastError, relay.TopicIsSlow):
		return outbox.TopicSlow
	}
	return outbox.TopicFlowing // It has just been released.
}
