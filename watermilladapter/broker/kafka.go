package broker

import (
	"cmp"
	"net"
	"strings"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/xdg-go/scram"

	"github.com/gormbox/gormbox/watermilladapter/kafka"
)

type kafkaClient struct {
	brokers  []string
	settings *sarama.Config
	options  []kafka.Option
}

var scramHashes = map[sarama.SASLMechanism]scram.HashGeneratorFcn{
	sarama.SASLTypeSCRAMSHA256: scram.SHA256,
	sarama.SASLTypeSCRAMSHA512: scram.SHA512,
}

func kafkaAt(a *address) client {
	c := kafkaClient{settings: kafka.DefaultSaramaConfig()}
	for _, host := range a.hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			host += ":9092"
		}
		c.brokers = append(c.brokers, host)
	}
	c.settings.Net.TLS.Enable = a.takeBool("tls", false)
	if a.takeBool("allow_drops", false) {
		c.options = append(c.options, kafka.AllowDrops())
	}
	if a.User != nil {
		login := &c.settings.Net.SASL
		login.Enable, login.User = true, a.User.Username()
		login.Password, _ = a.User.Password()
		login.Mechanism = sarama.SASLMechanism(strings.ToUpper(cmp.Or(a.take("sasl"), sarama.SASLTypePlaintext)))
		if hash := scramHashes[login.Mechanism]; hash != nil {
			login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramLogin{hash: hash} }
		}
	}
	return c
}

func (c kafkaClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	return kafka.NewPublisher(stock.PublisherConfig{Brokers: c.brokers, OverwriteSaramaConfig: c.settings}, logger, c.options...)
}

func (c kafkaClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	c.settings.Consumer.Offsets.Initial, c.settings.Consumer.Return.Errors = sarama.OffsetOldest, true
	return stock.NewSubscriber(stock.SubscriberConfig{
		Brokers: c.brokers, OverwriteSaramaConfig: c.settings, ConsumerGroup: group, Unmarshaler: kafka.Unmarshaler{},
	}, logger)
}

func (c kafkaClient) source(logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return kafka.NewSource(stock.SubscriberConfig{Brokers: c.brokers, OverwriteSaramaConfig: c.settings}, logger)
}

type scramLogin struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (l *scramLogin) Begin(user, password, authorization string) error {
	client, err := l.hash.NewClientUnprepped(user, password, authorization) // Kafka does not prepare them either.
	if err == nil {
		l.ClientConversation = client.NewConversation()
	}
	return err
}
