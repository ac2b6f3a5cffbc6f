package kafka

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

func TestSafeSettingsWinAndOthersPassThrough(t *testing.T) {
	given := kafka.DefaultSaramaSyncPublisherConfig()
	given.Net.TLS.Enable, given.Producer.RequiredAcks = true, sarama.NoResponse
	publisher, err := NewPublisher(kafka.PublisherConfig{Brokers: []string{"127.0.0.1:1"}, OverwriteSaramaConfig: given}, nil)
	if err != nil {
		t.Fatal(err)
	}
	used := publisher.config.OverwriteSaramaConfig
	if !used.Net.TLS.Enable {
		t.Error("the TLS setting was dropped")
	}
	if !used.Producer.Idempotent || used.Producer.RequiredAcks != sarama.WaitForAll {
		t.Errorf("unsafe settings: Idempotent is %v and RequiredAcks is %v", used.Producer.Idempotent, used.Producer.RequiredAcks)
	}
	if given.Producer.RequiredAcks != sarama.NoResponse {
		t.Error("the caller's config was changed")
	}
}
