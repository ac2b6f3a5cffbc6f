// Package redis is a Watermill publisher, a subscriber and a consumer's source for Redis Streams that lose nothing.
// The publisher is Watermill's, with safe settings.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/internal/lazy"
	"github.com/gormbox/gormbox/outbox"
)

// Option changes a [Publisher].
type Option func(*Publisher)

// AllowDrops accepts a maximum length, and a server that evicts streams. Both discard entries that nobody has read.
func AllowDrops() Option { return func(p *Publisher) { p.allowDrops = true } }

// Publisher is a [message.Publisher].
type Publisher struct {
	stock   *redisstream.Publisher
	client  redis.UniversalClient
	logger  watermill.LoggerAdapter
	checked atomic.Bool
	close   func() error

	allowDrops bool
	eviction   lazy.Value[verdict]
}

// NewPublisher returns a publisher on config's client, which brings the TLS settings and credentials.
// It refuses a maximum length, which trims unread entries, and a client without timeouts.
// It sends nothing to a server that it finds set to evict streams.
func NewPublisher(config redisstream.PublisherConfig, logger watermill.LoggerAdapter, options ...Option) (*Publisher, error) {
	p := &Publisher{client: config.Client}
	for _, option := range options {
		option(p)
	}
	if !p.allowDrops && slices.Max(append(slices.Collect(maps.Values(config.Maxlens)), config.DefaultMaxlen)) > 0 {
		return nil, errors.New("redis: Maxlens and DefaultMaxlen trim entries that nobody has read; unset them and trim behind the consumers, " +
			"or pass redis.AllowDrops()")
	}
	if err := checkClient(config.Client); err != nil {
		return nil, err
	}
	if logger == nil {
		logger = watermill.NewSlogLogger(nil) // What checkPersistence finds must be heard.
	}
	config.Marshaller = marking{cmp.Or[redisstream.Marshaller](config.Marshaller, redisstream.DefaultMarshallerUnmarshaller{})}
	stock, err := redisstream.NewPublisher(config, logger)
	if err != nil {
		return nil, fmt.Errorf("redis: invalid config: %w", err)
	}
	p.stock, p.logger = stock, logger
	p.close = sync.OnceValue(config.Client.Close) // Watermill's own Close races with Publish.
	return p, nil
}

// Publish appends messages in order. It marks the errors that are not a message's own as [outbox.Unavailable].
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if !p.allowDrops && len(messages) > 0 {
		if err := p.checkEviction(messages[0].Context()); err != nil {
			return outbox.Unavailable(err)
		}
	}
	err := p.stock.Publish(topic, messages...)
	if err == nil && len(messages) > 0 && !p.checked.Swap(true) {
		p.checkPersistence(messages[0].Context())
	}
	var refusal redis.Error
	refused := errors.As(err, &refusal)
	switch {
	case cannotMarshal(err):
		return err
	case err != nil && len(messages) == 1 && p.tooLarge(messages[0]):
		return outbox.Permanent(fmt.Errorf("redis: the message is over the server's proto-max-bulk-len: %w", err))
	case refused && (redis.HasErrorPrefix(refusal, "WRONGTYPE") || redis.HasErrorPrefix(refusal, "NOPERM")):
		return err
	}
	return outbox.Unavailable(err)
}

// tooLarge asks the server for its limit, since it often hangs up on such a message before it has said why.
func (p *Publisher) tooLarge(msg *message.Message) bool {
	const setting, lowestLimit = "proto-max-bulk-len", 1 << 20
	if len(msg.Payload) <= lowestLimit {
		return false
	}
	limit, err := strconv.Atoi(p.client.ConfigGet(msg.Context(), setting).Val()[setting])
	return err == nil && len(msg.Payload) > limit
}

var errNoLog = errors.New("appendonly is off")

// checkPersistence reports what no client can change.
func (p *Publisher) checkPersistence(ctx context.Context) {
	if strings.Contains(p.client.Info(ctx, "persistence").Val(), "aof_enabled:0") {
		p.logger.Error("Redis will lose acknowledged messages if it crashes; set appendonly yes and appendfsync always", errNoLog, nil)
	}
}

// Close closes the client.
func (p *Publisher) Close() error { return p.close() }
