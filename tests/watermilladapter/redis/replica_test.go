package redis_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/broker"
	"github.com/gormbox/gormbox/watermilladapter/redis"
)

// node is a private server, and its administrator.
type node struct {
	*testenv.Server
	*goredis.Client
	t *testing.T
}

func newNode(t *testing.T) node {
	return administer(t, testenv.Private(t, testenv.Redis))
}

func administer(t *testing.T, server *testenv.Server) node {
	n := node{server, goredis.NewClient(&goredis.Options{Addr: strings.TrimPrefix(server.URL, "redis://")}), t}
	t.Cleanup(func() { _ = n.Close() })
	n.do("CONFIG", "SET", "repl-diskless-sync-delay", 0)
	return n
}

func (n node) do(args ...any) { require.NoError(n.t, n.Do(n.t.Context(), args...).Err()) }

// addReplica returns once the replica follows, through a link that a test can stall.
func (n node) addReplica() (node, *testenv.Proxy) {
	replica, link := newNode(n.t), testenv.NewProxy(n.t, n.URL)
	host, port, err := net.SplitHostPort(strings.TrimPrefix(link.URL, "redis://"))
	require.NoError(n.t, err)
	replica.do("REPLICAOF", host, port)
	testenv.Eventually(n.t, "the replica follows", func() bool {
		n.do("SET", "probe", "x")
		return replica.Exists(n.t.Context(), "probe").Val() == 1 && strings.Contains(n.Info(n.t.Context()).Val(), "state=online")
	})
	return replica, link
}

func (n node) publisherAs(login, options string) message.Publisher {
	publisher, err := broker.NewPublisher(strings.Replace(n.URL, "//", "//"+login, 1)+options, nil)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = publisher.Close() })
	return publisher
}

func send(publisher message.Publisher, topic string) error {
	return publisher.Publish(topic, message.NewMessage("id", nil))
}

func insist(t *testing.T, publisher message.Publisher, topic string) {
	testenv.Eventually(t, "the message is confirmed", func() bool { return send(publisher, topic) == nil })
}

func TestAFailoverLosesNothingThatWasConfirmed(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(node) message.Publisher{
		"by default": func(n node) message.Publisher { return n.publisherAs("", "") },
		"min-replicas-to-write": func(n node) message.Publisher {
			n.do("CONFIG", "SET", "min-replicas-to-write", 1)
			return n.publisherAs("", "")
		},
		"without INFO": func(n node) message.Publisher {
			n.do("ACL", "SETUSER", "limited", "on", ">x", "~*", "+@all", "-@dangerous")
			return n.publisherAs("limited:x@", "")
		},
		"a ring": func(n node) message.Publisher {
			ring := goredis.NewRing(&goredis.RingOptions{Addrs: map[string]string{"a": n.Options().Addr}})
			publisher, err := redis.NewPublisher(redisstream.PublisherConfig{Client: ring}, nil)
			require.NoError(n.t, err)
			n.t.Cleanup(func() { _ = publisher.Close() })
			return publisher
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := newNode(t)
			replica, link := primary.addReplica()
			publisher := setUp(primary)
			for range 20 {
				insist(t, publisher, "orders")
			}
			link.Stall.Store(true)
			err := send(publisher, "orders")
			require.ErrorContains(t, err, "0 of 1 replicas")
			require.True(t, outbox.IsUnavailable(err))
			require.NoError(t, send(primary.publisherAs("", "?skip_replicas=true"), "unsafe"))

			primary.Kill()
			replica.do("REPLICAOF", "NO", "ONE")
			require.GreaterOrEqual(t, replica.XLen(t.Context(), "orders").Val(), int64(20))
			require.NoError(t, send(replica.publisherAs("", ""), "orders"), "the new primary has no replica to wait for")
		})
	}
}

func TestAUserWithoutWaitSendsNothing(t *testing.T) {
	t.Parallel()
	primary := newNode(t)
	primary.do("ACL", "SETUSER", "blind", "on", ">x", "~*", "+xadd")
	primary.do("ACL", "SETUSER", "hasty", "on", ">x", "~*", "+xadd", "+info")
	require.ErrorContains(t, send(primary.publisherAs("blind:x@", ""), "held"), "allow the user WAIT and INFO")
	require.NoError(t, send(primary.publisherAs("blind:x@", "?skip_replicas=true"), "orders"))
	require.NoError(t, send(primary.publisherAs("hasty:x@", ""), "orders"), "there is no replica")
	primary.addReplica()
	require.ErrorContains(t, send(primary.publisherAs("hasty:x@", ""), "held"), "allow the user WAIT and INFO")
	require.Zero(t, primary.XLen(t.Context(), "held").Val())
}

func TestAMessageWaitsForEveryReplicaThatCouldTakeOver(t *testing.T) {
	t.Parallel()
	primary := newNode(t)
	primary.addReplica()
	second, link := primary.addReplica()
	publisher := primary.publisherAs("", "?read_timeout=500ms")
	insist(t, publisher, "orders")

	link.Stall.Store(true)
	require.ErrorContains(t, send(publisher, "stalled"), "of 2 replicas")
	second.do("REPLICAOF", "NO", "ONE") // It is promoted, while the first replica still follows the old primary.
	link.Cut()
	time.Sleep(1500 * time.Millisecond) // The publisher looks again.
	require.ErrorContains(t, send(publisher, "stalled"), "of 2 replicas")
	require.EqualValues(t, 2, primary.XLen(t.Context(), "stalled").Val(), "an attempt appends one copy")
	insist(t, publisher, "orders")
}
