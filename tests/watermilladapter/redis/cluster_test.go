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

	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/redis"
)

func (n node) id() string { return n.Do(n.t.Context(), "CLUSTER", "MYID").Val().(string) }

func (n node) await(what string, command ...any) {
	testenv.Eventually(n.t, "the node shows "+what, func() bool {
		text, _ := n.Do(n.t.Context(), command...).Text()
		return strings.Contains(text, what)
	})
}

func (n node) meet(other node) {
	host, port, err := net.SplitHostPort(other.Options().Addr)
	require.NoError(n.t, err)
	n.do("CLUSTER", "MEET", host, port, other.ConfigGet(n.t.Context(), "cluster-port").Val()["cluster-port"])
}

// waits counts the WAITs that a node has run.
func (n node) waits() string {
	_, rest, _ := strings.Cut(n.Info(n.t.Context(), "commandstats").Val(), "cmdstat_wait:calls=")
	calls, _, _ := strings.Cut(rest, ",")
	return calls
}

func TestClusterThroughAFailoverAndASlotsMove(t *testing.T) {
	t.Parallel()
	const stream, slot = "orders", 105
	var nodes [3]node
	for i := range nodes {
		nodes[i] = administer(t, testenv.Private(t, testenv.RedisClusterNode))
	}
	primary, replica, lone := nodes[0], nodes[1], nodes[2]
	require.EqualValues(t, slot, primary.ClusterKeySlot(t.Context(), stream).Val())
	primary.do("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
	lone.do("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
	primary.meet(replica)
	primary.meet(lone)
	replica.meet(lone)
	for _, n := range nodes {
		n.await("cluster_state:ok", "CLUSTER", "INFO")
	}
	replica.do("CLUSTER", "REPLICATE", primary.id())
	primary.await("state=online", "INFO")
	lone.await("slave "+primary.id(), "CLUSTER", "NODES")

	cluster := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{primary.Options().Addr}})
	defer cluster.Close()
	open := func(client goredis.UniversalClient) message.Publisher {
		publisher, err := redis.NewPublisher(redisstream.PublisherConfig{Client: client}, nil)
		require.NoError(t, err)
		return publisher
	}
	publisher := open(cluster)
	awaited := func(on node) {
		t.Helper()
		before := on.waits()
		insist(t, publisher, stream)
		require.NotEqual(t, before, on.waits())
	}
	awaited(primary)
	require.ErrorContains(t, send(open(struct{ goredis.UniversalClient }{cluster}), stream), "ClusterClient itself")

	testenv.Eventually(t, "the replica has taken over", func() bool { // A manual failover gives up after five seconds.
		replica.Do(t.Context(), "CLUSTER", "FAILOVER")
		time.Sleep(time.Second)
		return strings.Contains(replica.Info(t.Context()).Val(), "state=online")
	})
	primary = replica
	awaited(primary)

	lone.await("slave "+primary.id(), "CLUSTER", "NODES")
	lone.do("CLUSTER", "SETSLOT", slot, "IMPORTING", primary.id())
	primary.do("CLUSTER", "SETSLOT", slot, "MIGRATING", lone.id())
	host, port, err := net.SplitHostPort(lone.Options().Addr)
	require.NoError(t, err)
	before := primary.XLen(t.Context(), stream).Val()
	primary.do("MIGRATE", host, port, stream, 0, testenv.Patience.Milliseconds())
	insist(t, publisher, stream)
	require.Equal(t, before+1, cluster.XLen(t.Context(), stream).Val())
}
