package telemetry

import (
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
)

// maxTopics bounds the values of the topic label. Later topics share otherTopics.
const maxTopics = 100

var otherTopics = attribute.String("topic", "_other")

// topicLabels gives the first topics that it meets a label of their own.
type topicLabels struct {
	mu    sync.Mutex
	known map[string]attribute.KeyValue
}

func (l *topicLabels) of(topic string) attribute.KeyValue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if label, ok := l.known[topic]; ok {
		return label
	}
	if len(l.known) == maxTopics {
		return otherTopics
	}
	if l.known == nil {
		l.known = map[string]attribute.KeyValue{}
	}
	l.known[topic] = attribute.String("topic", strings.ToValidUTF8(topic, "\uFFFD"))
	return l.known[topic]
}
