package nats_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	natsgo "github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/nats"
)

// stream is one test's stream, which the group "books" reads.
type stream struct {
	t      *testing.T
	js     natsgo.JetStreamContext
	source nats.SourceConfig
	name   string
	topic  string
}

func newStream(t *testing.T, url string, retention natsgo.RetentionPolicy) stream {
	s := stream{t: t, js: testenv.JetStream(t, url), source: nats.SourceConfig{URL: url}, name: testenv.Name("stream")}
	s.topic = s.name + ".orders"
	_, err := s.js.AddStream(&natsgo.StreamConfig{Name: s.name, Subjects: []string{s.name + ".*"}, Retention: retention})
	require.NoError(t, err)
	return s
}

func eachVersion(t *testing.T, config string, test func(t *testing.T, url string)) {
	t.Parallel()
	for name, version := range map[string]string{"current": testenv.CurrentNATS, "oldest": testenv.OldestNATS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, testenv.NATSCluster(t, version, 1, config))
		})
	}
}

func (s stream) consumer() string { return "books_" + s.name + "_orders_inbox" }

// publish sends a message for each ID, and one of another subject before it.
func (s stream) publish(ids ...string) {
	for _, id := range ids {
		_, err := s.js.Publish(s.name+".other", nil)
		require.NoError(s.t, err)
		s.send(natsgo.Header{stock.WatermillUUIDHdr: {id}}, "")
	}
}

func (s stream) send(header natsgo.Header, payload string) {
	_, err := s.js.PublishMsg(&natsgo.Msg{Subject: s.topic, Header: header, Data: []byte(payload)})
	require.NoError(s.t, err)
}

func (s stream) read(ctx context.Context, group string, store intake.Store) error {
	source, err := nats.NewSource(s.source, nil)
	if err != nil {
		return err
	}
	defer source.Close()
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	return source.(intake.Source).Read(ctx, group, s.topic, store)
}

// take reads until it has so many messages, and calls after with each batch.
func (s stream) take(count int, after ...func([]*message.Message)) (taken []*message.Message) {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	err := s.read(ctx, "books", func(_ context.Context, batch []*message.Message) error {
		taken = append(taken, batch...)
		for _, f := range after {
			f(batch)
		}
		if len(taken) >= count {
			cancel()
		}
		return nil
	})
	require.ErrorIs(s.t, err, context.Canceled)
	return taken
}

func idsOf(messages []*message.Message) (ids []string) {
	for _, msg := range messages {
		ids = append(ids, msg.UUID)
	}
	return ids
}

func discard(context.Context, []*message.Message) error { return nil }

func TestSourceGoesOnWhereTheSubscriberStopped(t *testing.T) {
	eachVersion(t, "", func(t *testing.T, url string) {
		for _, retention := range []natsgo.RetentionPolicy{natsgo.LimitsPolicy, natsgo.InterestPolicy, natsgo.WorkQueuePolicy} {
			s := newStream(t, url, retention)
			subscriber, err := nats.NewSubscriber(nats.SubscriberConfig{URL: url, Group: "books"}, nil)
			require.NoError(t, err)
			messages, err := subscriber.Subscribe(t.Context(), s.topic)
			require.NoError(t, err)
			s.publish("1", "2", "3")
			(<-messages).Ack()
			<-messages

			err = s.read(t.Context(), "books", discard)
			require.ErrorContains(t, err, "when they have stopped")
			require.False(t, outbox.IsPermanent(err))
			require.NoError(t, subscriber.Close())
			testenv.Eventually(t, "the server notices", func() bool {
				info, err := s.js.ConsumerInfo(s.name, "books_"+s.name+"_orders")
				return err == nil && !info.PushBound
			})

			require.Equal(t, []string{"2", "3"}, idsOf(s.take(2)), retention)
			testenv.Eventually(t, "one consumer is left, and only limits retention keeps what it has read", func() bool {
				info, err := s.js.StreamInfo(s.name, &natsgo.StreamInfoRequest{SubjectsFilter: s.topic})
				return err == nil && info.State.Consumers == 1 && (info.State.Subjects[s.topic] > 0) == (retention == natsgo.LimitsPolicy)
			})
		}
	})
}

func TestSourceStoresFirstWhatWentToAnother(t *testing.T) {
	eachVersion(t, "", func(t *testing.T, url string) {
		s := newStream(t, url, natsgo.WorkQueuePolicy)
		s.publish("1")
		taken := s.take(5, func(batch []*message.Message) {
			if batch[0].UUID != "1" {
				return
			}
			s.publish("2", "3", "4")
			conn, err := natsgo.Connect(url)
			require.NoError(t, err)
			defer conn.Close()
			lost, err := conn.Request("$JS.API.CONSUMER.MSG.NEXT."+s.name+"."+s.consumer(), nil, testenv.Patience)
			require.NoError(t, err)
			require.Equal(t, "2", lost.Header.Get(stock.WatermillUUIDHdr))
		})
		require.Equal(t, []string{"1", "2", "3", "4", "2"}, idsOf(taken))
		info, err := s.js.ConsumerInfo(s.name, s.consumer())
		require.NoError(t, err)
		require.Zero(t, info.NumAckPending, "what came from the stream itself is acknowledged too")
	})
}

func TestSourceKeepsToSizesAndTheServersLimits(t *testing.T) {
	eachVersion(t, "max_payload: 8MB", func(t *testing.T, url string) {
		s := newStream(t, url, natsgo.LimitsPolicy)
		_, err := s.js.AddConsumer(s.name, &natsgo.ConsumerConfig{
			Durable: s.consumer(), FilterSubject: s.topic, AckPolicy: natsgo.AckExplicitPolicy, MaxRequestBatch: 2, MaxRequestExpires: time.Second,
		})
		require.NoError(t, err)
		for i, size := range []int{1, 5 << 20, 3 << 20, 3 << 20, 1, 1, 1} {
			s.send(natsgo.Header{stock.WatermillUUIDHdr: {strconv.Itoa(i)}}, strings.Repeat("x", size))
		}
		var batches [][]string
		s.take(7, func(batch []*message.Message) { batches = append(batches, idsOf(batch)) })
		require.Equal(t, [][]string{{"0"}, {"1"}, {"2"}, {"3", "4"}, {"5", "6"}}, batches)
	})
}

func TestSourceDoesNotWaitToFillABatch(t *testing.T) {
	eachVersion(t, "", func(t *testing.T, url string) {
		s := newStream(t, url, natsgo.LimitsPolicy)
		s.publish("0")
		began := time.Now()
		s.take(10, func([]*message.Message) {
			time.AfterFunc(20*time.Millisecond, func() { _, _ = s.js.Publish(s.topic, nil) })
		})
		testenv.Within(t, 5*time.Second, began, "reading ten messages")
	})
}

func TestSourceReadsForeignMessages(t *testing.T) {
	t.Parallel()
	s := newStream(t, testenv.URL(t, testenv.NATS), natsgo.LimitsPolicy)
	s.send(natsgo.Header{natsgo.MsgIdHdr: {"1"}, "via": {"a", "b"}}, "one")
	s.send(nil, "two")
	check := func(taken []*message.Message) {
		require.Equal(t, []string{"1", ""}, idsOf(taken))
		require.Equal(t, message.Metadata{"via": "a, b"}, taken[0].Metadata)
		require.Equal(t, "two", string(taken[1].Payload))
	}
	require.ErrorIs(t, s.read(t.Context(), "books", func(_ context.Context, batch []*message.Message) error {
		check(batch)
		return outbox.Permanent(context.Canceled)
	}), context.Canceled)
	check(s.take(2)) // Now they come from the stream itself.
}

func TestSourceMakesADeadLetterOfWhatItCannotRead(t *testing.T) {
	t.Parallel()
	s := newStream(t, testenv.URL(t, testenv.NATS), natsgo.LimitsPolicy)
	s.source.Unmarshaler = stock.JSONMarshaler{}
	s.send(nil, "secret")
	s.send(nil, `{"UUID": "2"}`)
	stored := intake.ToStored(s.topic, s.take(2))
	dead, err := intake.FromStored(stored[0])
	require.ErrorContains(t, err, "message 1 of the stream")
	require.NotContains(t, err.Error(), "secret")
	require.Equal(t, "secret", string(dead.Payload))
	require.Equal(t, "2", stored[1].ID)
}

func TestSourceRefusesConsumersThatSkipMessages(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*natsgo.ConsumerConfig){
		"push":           func(c *natsgo.ConsumerConfig) { c.DeliverSubject = natsgo.NewInbox() },
		"filter_subject": func(c *natsgo.ConsumerConfig) { c.FilterSubject = "" },
		"ack_policy":     func(c *natsgo.ConsumerConfig) { c.AckPolicy = natsgo.AckNonePolicy },
		"max_deliver":    func(c *natsgo.ConsumerConfig) { c.MaxDeliver = 5 },
		"headers_only":   func(c *natsgo.ConsumerConfig) { c.HeadersOnly = true },
		"deliver_policy": func(c *natsgo.ConsumerConfig) { c.DeliverPolicy = natsgo.DeliverLastPerSubjectPolicy },
	} {
		s := newStream(t, testenv.URL(t, testenv.NATS), natsgo.LimitsPolicy)
		config := natsgo.ConsumerConfig{Durable: s.consumer(), FilterSubject: s.topic, AckPolicy: natsgo.AckExplicitPolicy}
		change(&config)
		_, err := s.js.AddConsumer(s.name, &config)
		require.NoError(t, err)
		err = s.read(t.Context(), "books", discard)
		require.ErrorContains(t, err, want)
		require.True(t, outbox.IsPermanent(err), err)
	}
}

func TestGroupsWithSimilarNamesHaveTheirOwnPlaces(t *testing.T) {
	t.Parallel()
	s := newStream(t, testenv.URL(t, testenv.NATS), natsgo.LimitsPolicy)
	s.publish("1")
	for _, group := range []string{"a_b", "a.b", "a b"} {
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, s.read(ctx, group, func(context.Context, []*message.Message) error {
			cancel()
			return nil
		}), context.Canceled, group)
		cancel()
	}
}

func TestSourceNamesThePermissionThatItLacks(t *testing.T) {
	t.Parallel()
	url := testenv.NATSCluster(t, testenv.CurrentNATS, 1,
		`authorization { users: [{user: app, permissions: {publish: "$JS.>"}}] }`+"\nno_auth_user: app")
	require.ErrorContains(t, newStream(t, url, natsgo.LimitsPolicy).read(t.Context(), "books", discard), "let the user publish")
}
