package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/gormbox/gormbox/internal/lazy"
)

// A look at a topic's settings takes a connection of its own, so only a doubt is looked at again soon.
const (
	recheckSettled  = 10 * time.Minute
	recheckDoubtful = 5 * time.Second
	lookupTimeout   = 2 * time.Second
)

// topicState is what a publisher knows of a topic's settings.
type topicState struct {
	current   lazy.Value[verdict]
	compacted bool // at the last look that was answered; looks do not overlap
	failures  int  // of looks, in a row
}

// verdict is the result of one look at a topic's settings.
type verdict struct {
	compacted bool
	expires   time.Time
}

func (v verdict) Alive() bool { return time.Now().Before(v.expires) }

var errCompacted = errors.New("compaction keeps only an aggregate's last event, read or not; " +
	"set the topic's cleanup.policy to delete, or pass kafka.AllowDrops() (allow_drops=true in a URL)")

// checkCompaction returns an error for a compacted topic. One whose settings cannot be read is trusted.
func (p *Publisher) checkCompaction(ctx context.Context, topic string) error {
	known, ok := p.topics.Load(topic)
	if !ok {
		known, _ = p.topics.LoadOrStore(topic, &topicState{})
	}
	state := known.(*topicState)
	v, err := state.current.Get(ctx, func() (verdict, error) { return p.inspect(topic, state), nil })
	if v.compacted {
		return fmt.Errorf("kafka: the topic %q is compacted: %w", topic, errCompacted)
	}
	return err
}

func (p *Publisher) inspect(topic string, state *topicState) verdict {
	compacted, err := p.isCompacted(topic)
	if err == nil {
		state.compacted, state.failures = compacted, 0
	} else {
		state.failures++
	}
	lifetime := recheckSettled
	switch {
	case state.compacted:
		lifetime = recheckDoubtful
	case err != nil: // The topic may not exist yet, or the question may be forbidden for good.
		lifetime = min(recheckDoubtful<<min(state.failures-1, 10), recheckSettled)
	}
	return verdict{compacted: state.compacted, expires: time.Now().Add(lifetime)}
}

func (p *Publisher) isCompacted(topic string) (bool, error) {
	const setting = "cleanup.policy"
	settings := *p.config.OverwriteSaramaConfig
	settings.Net.DialTimeout, settings.Net.ReadTimeout, settings.Net.WriteTimeout = lookupTimeout, lookupTimeout, lookupTimeout
	settings.Metadata.Retry.Max, settings.Admin.Retry.Max = 0, 1
	settings.MetricRegistry = sarama.NewConfig().MetricRegistry // Closing a client unregisters its metrics.
	settings.Metadata.AllowAutoTopicCreation = false
	client, err := sarama.NewClient(p.config.Brokers, &settings)
	if err != nil {
		return false, err
	}
	defer client.Close()
	// Before sarama 1.62, an admin cannot find the controller until its client has asked for some topic.
	if err := client.RefreshMetadata(topic); err != nil {
		return false, err
	}
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return false, err
	}
	resource := &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{setting}}
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{resource}, sarama.DescribeConfigsOptions{})
	if err != nil || len(results) == 0 {
		return false, err
	}
	if results[0].ErrorCode != sarama.ErrNoError {
		return false, results[0].ErrorCode
	}
	return slices.ContainsFunc(results[0].Configs, func(entry sarama.ConfigEntry) bool {
		return entry.Name == setting && strings.Contains(entry.Value, "compact")
	}), nil
}
