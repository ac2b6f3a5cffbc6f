package broker

import (
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/watermilladapter/redis"
)

type redisClient struct {
	settings *goredis.Options
	options  []redis.Option
}

func redisAt(a *address) client {
	var options []redis.Option
	if a.takeBool("allow_drops", false) {
		options = append(options, redis.AllowDrops())
	}
	settings, err := goredis.ParseURL(a.takeRest())
	if err != nil {
		a.fail("%w", err)
	}
	return redisClient{settings, options}
}

func (c redisClient) publisher(logger watermill.LoggerAdapter) (message.Publisher, error) {
	c.settings.ContextTimeoutEnabled = true
	return redis.NewPublisher(redisstream.PublisherConfig{Client: goredis.NewClient(c.settings)}, logger, c.options...)
}

func (c redisClient) subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return redisstream.NewSubscriber(redisstream.SubscriberConfig{Client: goredis.NewClient(c.settings), ConsumerGroup: group}, logger)
}
