package broker

import (
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/watermilladapter/redis"
)

type redisClient struct{ options *goredis.Options }

func redisAt(a *address) client {
	options, err := goredis.ParseURL(a.takeRest())
	if err != nil {
		a.fail("%w", err)
	}
	return redisClient{options}
}

func (c redisClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	c.options.ContextTimeoutEnabled = true
	return redis.NewPublisher(redisstream.PublisherConfig{Client: goredis.NewClient(c.options)}, logger)
}

func (c redisClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return redisstream.NewSubscriber(redisstream.SubscriberConfig{Client: goredis.NewClient(c.options), ConsumerGroup: group}, logger)
}
