package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/gormbox/gormbox/outbox"
)

// topicGauges reports the topics of a status.
type topicGauges struct {
	events, health metric.Int64ObservableGauge
	oldest         metric.Float64ObservableGauge
	labels         *topicLabels
	// spare names topics that are in trouble, once healthy ones have used labels up.
	spare topicLabels
}

func newTopicGauges(meter metric.Meter, prefix string, labels *topicLabels) (*topicGauges, error) {
	g := &topicGauges{labels: labels}
	var errs [3]error
	g.events, errs[0] = meter.Int64ObservableGauge(prefix+"topic.events", metric.WithDescription("Undelivered events of a topic, by state."))
	g.health, errs[1] = meter.Int64ObservableGauge(prefix+"topic.health", metric.WithDescription("One for the health that a topic has."))
	g.oldest, errs[2] = meter.Float64ObservableGauge(prefix+"topic.oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of a topic's oldest event that is due and not delivered."))
	return g, errors.Join(errs[:]...)
}

func (g *topicGauges) observe(observer metric.Observer, worstFirst []outbox.TopicStatus, common metric.ObserveOption) {
	sharing := map[attribute.KeyValue][]outbox.TopicStatus{}
	for _, topic := range worstFirst {
		label := g.labels.of(topic.Topic)
		if label == otherTopics && topic.Health != outbox.TopicFlowing {
			label = g.spare.of(topic.Topic)
		}
		sharing[label] = append(sharing[label], topic)
	}
	for label, topics := range sharing {
		oldest, counts := 0.0, map[outbox.State]int64{}
		for _, topic := range topics {
			oldest = max(oldest, topic.OldestAge.Seconds())
			for state, count := range topic.Counts {
				counts[state] += count.N
			}
		}
		for _, state := range outbox.UndeliveredStates() {
			observer.ObserveInt64(g.events, counts[state], common, metric.WithAttributes(label, attribute.String("state", string(state))))
		}
		observer.ObserveFloat64(g.oldest, oldest, common, metric.WithAttributes(label))
		observer.ObserveInt64(g.health, 1, common, metric.WithAttributes(label, attribute.String("health", string(topics[0].Health))))
	}
}
