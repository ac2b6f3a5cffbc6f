package redis_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// stream is one test's stream, which the group "books" reads.
type stream struct {
	t          *testing.T
	client     *goredis.Client
	url, topic string
}

// newStream starts with so many messages, whose IDs count from 0.
func newStream(t *testing.T, messages int) stream {
	t.Parallel()
	s := stream{t: t, url: testenv.URL(t, testenv.Redis), topic: testenv.Name("topic")}
	options, err := goredis.ParseURL(s.url)
	require.NoError(t, err)
	s.client = goredis.NewClient(options)
	t.Cleanup(func() { _ = s.client.Close() })
	for i := range messages {
		s.add(redisstream.UUIDHeaderKey, strconv.Itoa(i))
	}
	return s
}

func (s stream) add(fields ...string) (id string) {
	id, err := s.client.XAdd(s.t.Context(), &goredis.XAddArgs{Stream: s.topic, Values: fields}).Result()
	require.NoError(s.t, err)
	return id
}

type member struct {
	message.Subscriber
	t        *testing.T
	messages <-chan *message.Message
}

func (s stream) join(url string) member {
	subscriber, err := broker.NewSubscriber(url, "books", nil)
	require.NoError(s.t, err)
	return s.subscribe(subscriber)
}

func (s stream) subscribe(subscriber message.Subscriber) member {
	s.t.Cleanup(func() { _ = subscriber.Close() })
	messages, err := subscriber.Subscribe(s.t.Context(), s.topic)
	require.NoError(s.t, err)
	return member{subscriber, s.t, messages}
}

func (m member) expect(id int) *message.Message {
	m.t.Helper()
	select {
	case msg := <-m.messages:
		require.Equal(m.t, strconv.Itoa(id), msg.UUID)
		return msg
	case <-time.After(testenv.Patience):
		require.FailNow(m.t, "no message", "%d", id)
		return nil
	}
}

func (m member) ack(first, last int) {
	m.t.Helper()
	for id := first; id <= last; id++ {
		m.expect(id).Ack()
	}
}

// take reads with a source until it has so many messages.
func (s stream) take(count int, logger watermill.LoggerAdapter) (taken []*message.Message, err error) {
	source, err := broker.NewSource(s.url, logger)
	require.NoError(s.t, err)
	defer source.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	defer cancel()
	err = source.(intake.Source).Read(ctx, "books", s.topic, func(_ context.Context, batch []*message.Message) error {
		taken = append(taken, batch...)
		if len(taken) >= count {
			cancel()
		}
		return nil
	})
	return taken, err
}

func (s stream) mustTake(count int) []*message.Message {
	taken, err := s.take(count, nil)
	require.Len(s.t, taken, count, err)
	return taken
}

func TestSubscriberKeepsOrderAfterARestart(t *testing.T) {
	s := newStream(t, 10)
	first := s.join(s.url)
	first.ack(0, 3)
	first.expect(4).Nack()
	first.expect(4)
	require.NoError(t, first.Close())
	began := time.Now()
	second := s.join(s.url)
	second.ack(4, 9)
	testenv.Within(t, 5*time.Second, began, "taking over")
	require.NoError(t, second.Close())
	require.Len(t, s.client.XInfoConsumers(t.Context(), s.topic, "books").Val(), 1, "only the member that left with an entry is still listed")
}

func TestSubscriberKeepsOrderAfterAKill(t *testing.T) {
	s := newStream(t, 10)
	proxy := testenv.NewProxy(t, s.url)
	first := s.join(proxy.URL)
	first.ack(0, 3)
	first.expect(4)
	proxy.Refuse.Store(true)
	proxy.Cut()
	s.join(s.url).ack(4, 9)
}

func TestSubscribersWorkSideBySide(t *testing.T) {
	s := newStream(t, 3)
	first := s.join(s.url)
	held := first.expect(0)
	second := s.join(s.url)
	second.ack(1, 2)
	select {
	case msg := <-second.messages:
		require.FailNow(t, "a slow member has lost its message", msg.UUID)
	case <-time.After(12 * time.Second):
	}
	held.Ack()
}

func TestSubscriberMakesADeletedGroupAgain(t *testing.T) {
	s := newStream(t, 1)
	m := s.join(s.url)
	m.ack(0, 0)
	require.NoError(t, s.client.Del(t.Context(), s.topic).Err())
	s.add(redisstream.UUIDHeaderKey, "1")
	m.ack(1, 1)
}

func TestSourceGoesOnWhereWatermillsSubscriberStopped(t *testing.T) {
	s := newStream(t, 10)
	stock, err := redisstream.NewSubscriber(redisstream.SubscriberConfig{Client: goredis.NewClient(s.client.Options()), ConsumerGroup: "books"}, nil)
	require.NoError(t, err)
	old := s.subscribe(stock)
	old.ack(0, 3)
	old.expect(4)
	require.NoError(t, old.Close())
	for i, msg := range s.mustTake(6) {
		require.Equal(t, strconv.Itoa(4+i), msg.UUID)
	}
	require.Zero(t, s.client.XPending(t.Context(), s.topic, "books").Val().Count)
}

func TestSourceReportsPendingEntriesThatWereTrimmed(t *testing.T) {
	s := newStream(t, 2)
	m := s.join(s.url)
	m.expect(0)
	require.NoError(t, m.Close())
	require.NoError(t, s.client.XTrimMaxLen(t.Context(), s.topic, 1).Err())
	log := watermill.NewCaptureLogger()
	taken, err := s.take(1, log)
	require.Len(t, taken, 1, err)
	require.Equal(t, "1", taken[0].UUID)
	require.Contains(t, log.Captured()[watermill.ErrorLogLevel][0].Msg, "lost entries")
}

func TestSourceReadsForeignAndBrokenEntries(t *testing.T) {
	s := newStream(t, 0)
	first := s.add("payload", "\x00\xff", outbox.MetadataEventType, "Paid")
	s.add("order", "7", "total", "12")
	broken := s.add(redisstream.UUIDHeaderKey, "3", "metadata", "\xc1", "payload", "secret")
	taken := s.mustTake(3)
	require.Equal(t, s.topic+"/"+first, taken[0].UUID)
	require.Equal(t, "\x00\xff", string(taken[0].Payload))
	require.Equal(t, message.Metadata{outbox.MetadataEventType: "Paid"}, taken[0].Metadata)
	require.JSONEq(t, `{"order": "7", "total": "12"}`, string(taken[1].Payload))
	dead, err := intake.FromStored(intake.ToStored(s.topic, taken)[2])
	require.ErrorContains(t, err, broken)
	require.NotContains(t, err.Error(), "secret")
	require.Equal(t, "secret", string(dead.Payload))
}

func TestSourceRefusesAKeyThatIsNoStream(t *testing.T) {
	s := newStream(t, 0)
	require.NoError(t, s.client.Set(t.Context(), s.topic, "x", time.Minute).Err())
	_, err := s.take(1, nil)
	require.ErrorContains(t, err, "not a stream")
	require.True(t, outbox.IsPermanent(err), err)
}
