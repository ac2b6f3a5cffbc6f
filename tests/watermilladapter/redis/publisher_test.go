package redis_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/redis"
)

func TestUnsafeConfigsAreRefused(t *testing.T) {
	client, patient := goredis.NewClient(&goredis.Options{}), goredis.NewClient(&goredis.Options{ReadTimeout: -1})
	for want, config := range map[string]redisstream.PublisherConfig{
		"Maxlens":       {Client: client, Maxlens: map[string]int64{"orders": 10}},
		"DefaultMaxlen": {Client: client, DefaultMaxlen: 10},
		"ReadTimeout":   {Client: patient},
	} {
		_, err := redis.NewPublisher(config, nil)
		require.ErrorContains(t, err, want)
	}
}

func TestServerProblemsAreTold(t *testing.T) {
	options, err := goredis.ParseURL(testenv.Private(t, testenv.Redis).URL)
	require.NoError(t, err)
	client, log := goredis.NewClient(options), watermill.NewCaptureLogger()
	require.NoError(t, client.Do(t.Context(), "CONFIG", "SET", "appendonly", "no", "proto-max-bulk-len", "1mb").Err())
	require.NoError(t, client.Set(t.Context(), "taken", "x", 0).Err())
	publisher, err := redis.NewPublisher(redisstream.PublisherConfig{Client: client}, log)
	require.NoError(t, err)
	defer publisher.Close()

	require.NoError(t, publisher.Publish("orders", message.NewMessage("1", nil)))
	require.Contains(t, log.Captured()[watermill.ErrorLogLevel][0].Msg, "appendonly yes")
	err = publisher.Publish("taken", message.NewMessage("1", nil))
	require.ErrorContains(t, err, "WRONGTYPE")
	require.False(t, outbox.IsUnavailable(err))
	err = publisher.Publish("orders", message.NewMessage("1", make([]byte, 1<<20+1)))
	require.True(t, outbox.IsPermanent(err), err)
}
