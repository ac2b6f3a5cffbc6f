package watermilladapter_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	whttp "github.com/ThreeDotsLabs/watermill-http/v2/pkg/http"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
)

// byTenant keeps publishers in a map, and can be one of them.
type byTenant struct {
	message.Publisher
	config struct{ tenants map[string][]*tenant }
}

type tenant struct{ publisher message.Publisher }

func requireRefused(t *testing.T, stock message.Publisher, repair string) {
	t.Helper()
	o, deep, cycle := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), stock, &byTenant{}
	for range 20 {
		deep = decorated(t, deep)
	}
	cycle.Publisher, cycle.config.tenants = cycle, map[string][]*tenant{"acme": {{publisher: cycle}, nil, {publisher: stock}}}
	for _, publisher := range []message.Publisher{stock, deep, cycle, decorated(t, routing(t, watermilladapter.Routes{"a": stock}))} {
		_, err := watermilladapter.NewForwarder(o, publisher, watermilladapter.Config{})
		require.ErrorContains(t, err, repair)
		require.ErrorContains(t, err, "Config.TrustPublisher")
		_, err = watermilladapter.NewForwarder(o, publisher, watermilladapter.Config{TrustPublisher: true})
		require.NoError(t, err)
	}
}

func TestStockPublishersAreRefused(t *testing.T) {
	t.Parallel()
	for repair, stock := range map[string]message.Publisher{
		"watermilladapter/rabbitmq":   &amqp.Publisher{},
		"watermilladapter/kafka":      &kafka.Publisher{},
		"watermilladapter/nats":       &nats.Publisher{},
		"watermilladapter/redis":      &redisstream.Publisher{},
		"watermilladapter.HTTPClient": httpPublisher(t, nil),
		"NewGoChannelPublisher":       decorated(t, inProcess()),
	} {
		requireRefused(t, stock, repair)
	}
	_, err := watermilladapter.NewForwarder(nil, gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil), watermilladapter.Config{})
	require.ErrorContains(t, err, "BlockPublishUntilSubscriberAck")
}

func awaitHeld(t *testing.T, o testenv.Outbox, cause string) {
	t.Helper()
	testenv.Eventually(t, "an event is held for "+cause, func() bool {
		held, _ := o.Show(t.Context(), outbox.Filter{State: outbox.Held})
		return strings.Contains(held.LastError, cause)
	})
}

var quickRetries = watermilladapter.Config{Relay: outbox.RelayConfig{MinBackoff: 10 * time.Millisecond, MaxBackoff: 50 * time.Millisecond, Retention: time.Hour}}

func httpPublisher(t *testing.T, client *http.Client) message.Publisher {
	publisher, err := whttp.NewPublisher(whttp.PublisherConfig{MarshalMessageFunc: whttp.DefaultMarshalMessageFunc, Client: client}, nil)
	require.NoError(t, err)
	return publisher
}

func TestHTTPConfirmsOnlyASuccess(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	received := &testenv.Sink{}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := int(status.Load())
		if r.URL.Path == "/login" {
			return
		}
		if body, err := io.ReadAll(r.Body); assert.NoError(t, err) && answer == http.StatusAccepted {
			assert.NoError(t, received.Publish(r.Context(), new(testenv.Event("1", string(body)))))
		}
		w.Header().Set("Location", "/login")
		w.WriteHeader(answer)
	}))
	defer endpoint.Close()
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	status.Store(http.StatusFound)
	require.NoError(t, o.Put(t.Context(), testenv.To(endpoint.URL, testenv.Event("1", "a"), testenv.Event("1", "b"))...))
	defer testenv.Forward(t, o, httpPublisher(t, watermilladapter.HTTPClient(endpoint.Client())), quickRetries)()
	for _, refusal := range []int{302, 300, 301, 303, 304, 307, 404, 503} {
		status.Store(int64(refusal))
		awaitHeld(t, o, map[bool]string{true: "status " + strconv.Itoa(refusal), false: http.StatusText(refusal)}[refusal < 400])
	}
	status.Store(http.StatusAccepted)
	testenv.AwaitCount(t, o, outbox.Delivered, 2)
	require.Equal(t, []string{"a", "b"}, received.Payloads()["1"])
}

// following is a transport with a client of its own inside, as retrying ones have.
type following struct{}

func (following) RoundTrip(request *http.Request) (*http.Response, error) {
	return http.DefaultClient.Do(request)
}

func TestHTTPSeesAFollowedRedirectAndStoresNoSecret(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/hooks/", http.RedirectHandler("/login", http.StatusFound))
	mux.HandleFunc("/login", func(http.ResponseWriter, *http.Request) {})
	endpoint := httptest.NewServer(mux)
	defer endpoint.Close()
	publisher, err := whttp.NewPublisher(whttp.PublisherConfig{
		Client: watermilladapter.HTTPClient(&http.Client{Transport: following{}}),
		MarshalMessageFunc: func(_ string, msg *message.Message) (*http.Request, error) {
			return whttp.DefaultMarshalMessageFunc(endpoint.URL+"/hooks/hunter2?token=hunter2", msg)
		},
	}, nil)
	require.NoError(t, err)
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	defer testenv.Forward(t, o, publisher, quickRetries)()
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "a")))
	awaitHeld(t, o, `"`+endpoint.URL+`": the status 302`)
}

func sqlPublisher(t *testing.T, on wsql.ContextExecutor, schema wsql.SchemaAdapter) message.Publisher {
	publisher, err := wsql.NewPublisher(on, wsql.PublisherConfig{SchemaAdapter: schema}, nil)
	require.NoError(t, err)
	return publisher
}

func TestSQLPublisherKeepsThePromises(t *testing.T) {
	t.Parallel()
	blob := func(string) string { return "LONGBLOB" }
	for kind, config := range map[testenv.Kind]wsql.SubscriberConfig{
		testenv.Postgres: {SchemaAdapter: wsql.DefaultPostgreSQLSchema{}, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}},
		testenv.MySQL: {
			SchemaAdapter:  wsql.MySQLQueueSchema{GeneratePayloadType: blob},
			OffsetsAdapter: wsql.MySQLQueueOffsetsAdapter{},
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			// Watermill's Postgres subscriber waits for every open transaction of its server.
			server := testenv.URL(t, kind)
			if kind == testenv.Postgres {
				server = testenv.Private(t, kind).URL
			}
			d, drop, err := testenv.CreateDatabase(t.Context(), kind, server)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, drop()) })
			db, o := d.Open(t), d.Outbox(t)
			db.SetMaxOpenConns(16)
			tx, err := db.Begin()
			require.NoError(t, err)
			requireRefused(t, sqlPublisher(t, wsql.TxFromStdSQL(tx), config.SchemaAdapter), "give it a pool")
			require.NoError(t, tx.Rollback())
			pool := wsql.BeginnerFromStdSQL(db)
			type ownSchema struct{ wsql.DefaultMySQLSchema }
			for _, schema := range []wsql.SchemaAdapter{wsql.DefaultMySQLSchema{GeneratePayloadType: blob}, wsql.MySQLQueueSchema{}, &ownSchema{}} {
				requireRefused(t, sqlPublisher(t, pool, schema), "LONGBLOB")
			}

			config.InitializeSchema, config.PollInterval = true, 10*time.Millisecond
			subscriber, err := wsql.NewSubscriber(pool, config, nil)
			require.NoError(t, err)
			sink := testenv.Consume(t, subscriber, "orders")
			testenv.Forward(t, o, sqlPublisher(t, pool, config.SchemaAdapter), quickRetries)
			messages, want := testenv.Grid(50, 6)
			want["exact"] = []string{`{"b":9007199254740993,  "a":1.0}`}
			require.NoError(t, o.Put(t.Context(), append(messages, testenv.Event("exact", want["exact"][0]))...))
			testenv.AwaitCount(t, o, outbox.Delivered, len(messages)+1)
			testenv.Eventually(t, "all have arrived", func() bool { return assert.ObjectsAreEqual(want, sink.Firsts()) })
		})
	}
}

func TestGoChannelConfirmsOnlyWhatASubscriberAcknowledged(t *testing.T) {
	t.Parallel()
	o, pubSub, other := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), inProcess(), inProcess()
	elsewhere := testenv.Consume(t, other, "audit")
	testenv.Forward(t, o, decorated(t, routing(t, watermilladapter.Routes{"orders": confirming(t, pubSub), "*": confirming(t, other)})), quickRetries)
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "a"), testenv.Event("1", "b"), testenv.To("audit", testenv.Event("2", "c"))[0]))
	awaitHeld(t, o, "nobody subscribes")
	elsewhere.Await(t, 1)

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	messages, err := pubSub.Subscribe(ctx, "orders")
	require.NoError(t, err)
	<-messages
	leave()
	for range messages { //nolint:revive // It ends once the subscriber has left.
	}

	sink := testenv.Consume(t, pubSub, "orders")
	testenv.AwaitCount(t, o, outbox.Delivered, 3)
	require.Equal(t, []string{"a", "b"}, sink.Firsts()["1"])
}

func TestBareGoChannelHoldsWhatNobodySubscribesTo(t *testing.T) {
	t.Parallel()
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	testenv.Forward(t, o, inProcess(), quickRetries)
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "a")))
	awaitHeld(t, o, "nobody subscribes")
}
