package broker

import (
	"cmp"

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
	if a.takeBool("skip_replicas", false) {
		options = append(options, redis.SkipReplicas())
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
	return redis.NewSubscriber(redis.SubscriberConfig{Client: c.readingClient(), Group: group}, logger)
}

func (c redisClient) source(logger watermill.LoggerAdapter) (message.Subscriber, error) {
	return redis.NewSource(redis.SourceConfig{Client: c.readingClient()}, logger)
}

// readingClient has room for many topics, each of which waits on a connection of its own. It opens only those that it needs.
func (c redisClient) readingClient() *goredis.Client {
	const poolSize = 1000
	c.settings.ContextTimeoutEnabled = true
	c.settings.PoolSize = cmp.Or(c.settings.PoolSize, poolSize)
	return goredis.NewClient(c.settings)
}
