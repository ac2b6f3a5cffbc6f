package broker

import (
	"errors"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/watermilladapter/local"
)

// localClient stands for no broker.
type localClient struct{}

func isLocal(url string) bool {
	return strings.EqualFold(strings.TrimRight(strings.TrimSpace(url), ":/"), "local")
}

func (localClient) publisher(watermill.LoggerAdapter) (message.Publisher, error) {
	return local.NewPublisher(), nil
}

func (localClient) source(watermill.LoggerAdapter) (message.Subscriber, error) {
	return local.NewSource(), nil
}

func (localClient) subscriber(string, watermill.LoggerAdapter) (message.Subscriber, error) {
	return nil, errors.New("broker: local:// has no subscriber; use NewSource with inbox.NewConsumer")
}
