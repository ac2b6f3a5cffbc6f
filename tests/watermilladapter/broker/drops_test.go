package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// requireHeld checks that an event is held for the cause, that the URL's option lets one through, and that a repair frees the first.
func requireHeld(t *testing.T, url, topic, cause string, repair func()) {
	o := forwarded(t, url, outbox.RelayConfig{Retention: time.Hour, MaxBackoff: time.Second})
	require.NoError(t, o.Put(t.Context(), testenv.To(topic, testenv.Event("1", "x"))...))
	testenv.Eventually(t, "the event is held for "+cause, func() bool {
		delivered, err := o.Count(t.Context(), outbox.Filter{State: outbox.Delivered})
		require.NoError(t, err)
		require.Zero(t, delivered.N)
		held, _ := o.Show(t.Context(), outbox.Filter{State: outbox.Held})
		return strings.Contains(held.LastError, cause)
	})
	allowed := message.NewMessage("allowed", nil)
	allowed.Metadata[outbox.MetadataAggregateID] = "2"
	require.NoError(t, openPublisher(t, url+"?allow_drops=true").Publish(topic, allowed))
	repair()
	testenv.AwaitCount(t, o, outbox.Delivered, 1)
}

func TestRedisEvictionHoldsEvents(t *testing.T) {
	t.Parallel()
	url := testenv.Private(t, testenv.Redis).URL
	client := goredis.NewClient(&goredis.Options{Addr: strings.TrimPrefix(url, "redis://")})
	defer client.Close()
	do := func(args ...any) { require.NoError(t, client.Do(t.Context(), args...).Err()) }
	do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	publish(t, url, "orders", "without a memory limit")

	do("CONFIG", "SET", "maxmemory", "100mb")
	do("ACL", "SETUSER", "limited", "on", ">x", "~*", "+@all", "-config", "-info")
	publish(t, strings.Replace(url, "//", "//limited:x@", 1), "orders", "unseen")
	do("ACL", "SETUSER", "limited", "+info")
	requireHeld(t, strings.Replace(url, "//", "//limited:x@", 1), "orders", "allkeys-lru", func() { do("CONFIG", "SET", "maxmemory-policy", "volatile-lru") })
}

func TestKafkaCompactionHoldsEvents(t *testing.T) {
	t.Parallel()
	url, topic := testenv.URL(t, testenv.Kafka), testenv.Name("topic")
	settings := sarama.NewConfig()
	settings.Version = sarama.V2_6_0_0 // An older sarama's default has no IncrementalAlterConfig.
	admin, err := sarama.NewClusterAdmin([]string{strings.TrimPrefix(url, "kafka://")}, settings)
	require.NoError(t, err)
	defer admin.Close()
	require.NoError(t, admin.CreateTopic(topic, &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: map[string]*string{"cleanup.policy": new("compact,delete")},
	}, false))
	testenv.Eventually(t, "the topic is known", func() bool {
		results, err := admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}, sarama.DescribeConfigsOptions{})
		return err == nil && len(results) == 1 && results[0].ErrorCode == sarama.ErrNoError
	})
	requireHeld(t, url, topic, "cleanup.policy", func() {
		require.NoError(t, admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{
			"cleanup.policy": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("delete")},
		}, false))
	})
}

func TestNATSInterestWithoutAConsumerHoldsEvents(t *testing.T) {
	t.Parallel()
	url, stream := testenv.URL(t, testenv.NATS), testenv.Name("stream")
	js := testenv.JetStream(t, url)
	_, err := js.AddStream(&natsgo.StreamConfig{Name: stream, Subjects: []string{stream + ".>"}, Retention: natsgo.InterestPolicy})
	require.NoError(t, err)
	addConsumer := func(name, filter string) {
		_, err := js.AddConsumer(stream, &natsgo.ConsumerConfig{Durable: name, FilterSubject: stream + filter, AckPolicy: natsgo.AckExplicitPolicy})
		require.NoError(t, err)
	}
	requireHeld(t, url, stream+".orders.paid", "no consumer", func() { addConsumer("orders", ".orders.*") })
	requireHeld(t, url, stream+".users.new", "no consumer", func() { addConsumer("users", ".users.>") })
}

func TestNATSStreamSettings(t *testing.T) {
	t.Parallel()
	url := testenv.URL(t, testenv.NATS)
	js, publisher := testenv.JetStream(t, url), openPublisher(t, url)
	for _, test := range []struct {
		cause  string
		config natsgo.StreamConfig
	}{
		{"memory", natsgo.StreamConfig{Storage: natsgo.MemoryStorage}},
		{"max_msgs ", natsgo.StreamConfig{MaxMsgs: 10}},
		{"max_msgs_per_subject", natsgo.StreamConfig{MaxMsgsPerSubject: 10, Discard: natsgo.DiscardNew}},
		{"max_bytes", natsgo.StreamConfig{Retention: natsgo.WorkQueuePolicy, MaxBytes: 1 << 20}},
		{"max_age", natsgo.StreamConfig{Retention: natsgo.WorkQueuePolicy, MaxAge: time.Hour}},
		{"", natsgo.StreamConfig{MaxAge: time.Hour, MaxBytes: 1 << 20}},
		{"", natsgo.StreamConfig{MaxMsgs: 10, MaxMsgsPerSubject: 10, Discard: natsgo.DiscardNew, DiscardNewPerSubject: true}},
		{"", natsgo.StreamConfig{Retention: natsgo.WorkQueuePolicy}},
	} {
		test.config.Name = testenv.Name("topic")
		_, err := js.AddStream(&test.config)
		require.NoError(t, err)
		err = publisher.Publish(test.config.Name, message.NewMessage("1", nil))
		if test.cause == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, test.cause)
		}
	}
}

func TestNATSUserWhoMayOnlyPublish(t *testing.T) {
	t.Parallel()
	url := testenv.NATSCluster(t, testenv.CurrentNATS, 1, `no_auth_user: admin
authorization { users: [{user: admin}, {user: app, password: x, permissions: {publish: ["orders"]}}] }`)
	_, err := testenv.JetStream(t, url).AddStream(&natsgo.StreamConfig{Name: "orders"})
	require.NoError(t, err)
	for _, options := range []string{"?provision=false", ""} {
		publish(t, strings.Replace(url, "//", "//app:x@", 1)+options, "orders", "1", "2")
	}
}

func TestLongFullNATSClusterConfirmsNothing(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"oldest": testenv.OldestNATS, "current": testenv.CurrentNATS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testenv.NATSCluster(t, version, 3, "")
			js := testenv.JetStream(t, url)
			config := &natsgo.StreamConfig{Name: "orders", Replicas: 3, MaxMsgs: 1, Discard: natsgo.DiscardNew, Duplicates: 3 * time.Second}
			testenv.Eventually(t, "the stream is made", func() bool { // A new cluster can briefly count a server as offline.
				_, err := js.AddStream(config)
				return err == nil
			})
			publisher := openPublisher(t, url)
			testenv.Eventually(t, "the stream is full", func() bool { return publisher.Publish("orders", message.NewMessage("1", nil)) == nil })
			for range 3 {
				err := publisher.Publish("orders", message.NewMessage("2", nil))
				require.True(t, outbox.IsUnavailable(err), err)
			}

			config.MaxMsgs = 10
			_, err := js.UpdateStream(config)
			require.NoError(t, err)
			testenv.Eventually(t, "the message gets through", func() bool { return publisher.Publish("orders", message.NewMessage("2", nil)) == nil })
			m := join(t, url, "orders")
			m.expect(t, "1").Ack()
			m.expect(t, "2").Ack()
		})
	}
}
