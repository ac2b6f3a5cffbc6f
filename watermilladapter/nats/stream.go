package nats

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/nats-io/nats.go"
)

// lookupTimeout bounds a question about a stream. NATS does not answer one that the user may not ask.
const lookupTimeout = nats.MaxWait(2 * time.Second)

// findStream returns the name of the stream that takes a topic, and can make one if there is none.
func findStream(js nats.JetStreamManager, topic string, provision bool, logger watermill.LoggerAdapter) (string, error) {
	stream, err := js.StreamNameBySubject(topic)
	if errors.Is(err, nats.ErrNoMatchingStream) && provision {
		stream, err = topic, createStream(js, topic, []string{topic}, logger)
	}
	if err != nil {
		return "", fmt.Errorf("nats: find a stream for the subject %q: %w", topic, err)
	}
	return stream, nil
}

// createStream makes a stream with three replicas, or as many as the servers can ever give. One that exists stays as it is.
func createStream(js nats.JetStreamManager, name string, subjects []string, logger watermill.LoggerAdapter) error {
	for replicas := 3; ; replicas-- {
		_, err := js.AddStream(&nats.StreamConfig{Name: name, Subjects: subjects, Replicas: replicas})
		switch {
		case err == nil:
			logger.Info("Made a NATS stream", watermill.LogFields{"stream": name, "replicas": replicas})
			return nil
		case errors.Is(err, nats.ErrStreamNameAlreadyInUse):
			return nil
		case replicas == 1 || !tooManyReplicas(err):
			return fmt.Errorf("nats: make the stream %q with %d replicas: %w", name, replicas, err)
		}
	}
}

// tooManyReplicas reports a refusal that waiting would not cure, unlike that of a cluster with a server down.
func tooManyReplicas(err error) bool {
	const noPeers, notClustered, noAccountTier = 10005, 10074, 10120
	var refusal *nats.APIError
	refused := errors.As(err, &refusal)
	return refused && (refusal.ErrorCode == notClustered || refusal.ErrorCode == noAccountTier ||
		refusal.ErrorCode == noPeers && !strings.Contains(refusal.Description, "offline"))
}

// findDrops says why a stream would discard unread messages of a subject, and how to repair that, or returns "".
func findDrops(js nats.JetStreamManager, stream, subject string) (string, error) {
	info, err := js.StreamInfo(stream, lookupTimeout)
	if err != nil {
		return "", err
	}
	config := info.Config
	discardsOld := config.Discard == nats.DiscardOld
	// Under the limits policy, age and size are ordinary retention. The other policies keep nothing but unread messages.
	keepsOnlyUnread := config.Retention != nats.LimitsPolicy
	switch {
	case config.Storage == nats.MemoryStorage && config.Replicas <= 1:
		return "it is in one server's memory; give it file storage or replicas", nil
	case config.MaxMsgs > 0 && discardsOld:
		return "max_msgs discards the oldest; set discard to new", nil
	case config.MaxMsgsPerSubject > 0 && !config.DiscardNewPerSubject:
		return "max_msgs_per_subject discards the oldest; set discard_new_per_subject", nil
	case keepsOnlyUnread && config.MaxBytes > 0 && discardsOld:
		return "max_bytes discards the oldest; set discard to new", nil
	case keepsOnlyUnread && config.MaxAge > 0:
		return "max_age expires them; unset it", nil
	case config.Retention == nats.InterestPolicy && (info.State.Consumers == 0 || lacksConsumer(js, stream, subject)):
		return "it has interest retention and no consumer for the subject; add a durable consumer", nil
	}
	return "", nil
}

// lacksConsumer reports whether a stream's consumers can be listed, and none takes the subject.
func lacksConsumer(js nats.JetStreamManager, stream, subject string) bool {
	listed, taken := false, false
	for consumer := range js.Consumers(stream, lookupTimeout) {
		filters := consumer.Config.FilterSubjects
		if len(filters) == 0 {
			filters = []string{consumer.Config.FilterSubject}
		}
		listed = true
		taken = taken || slices.ContainsFunc(filters, func(filter string) bool { return filter == "" || matches(filter, subject) })
	}
	return listed && !taken
}

// matches reports whether a filter, which can hold wildcards, takes a subject.
func matches(filter, subject string) bool {
	patterns, tokens := strings.Split(filter, "."), strings.Split(subject, ".")
	for i, pattern := range patterns {
		switch {
		case i == len(tokens):
			return false
		case pattern == ">":
			return true
		case pattern != "*" && pattern != tokens[i]:
			return false
		}
	}
	return len(patterns) == len(tokens)
}
