package redis

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A primary answers before its replicas have an entry, so a failover would lose what it has confirmed.
// One replica is enough, as Sentinel and Cluster promote the one that has the most.

const (
	// replicaTimeout is how long a message waits for a replica. It is below go-redis's default ReadTimeout.
	replicaTimeout = time.Second
	// probeTimeout is how long WAIT may take when it only tells whether there is a replica.
	probeTimeout = 100 * time.Millisecond

	orSkip = "pass redis.SkipReplicas() (skip_replicas=true in a URL)"
)

var errNoReplica = fmt.Errorf("redis: no replica has confirmed the message within %v; mend the replica, or %s", replicaTimeout, orSkip)

// hasReplica reads INFO. A replica that is still loading does not count, as it cannot take over.
// Under min-replicas-to-write there is one whenever a write succeeds, even if it has only just come back.
func hasReplica(info string) bool {
	return strings.Contains(info, ",state=online,") || infoField(info, "min_slaves_good_slaves") != ""
}

// addReplicated appends an entry, and returns once a replica has it. WAIT covers only the writes of its own connection,
// so both go in one pipeline, straight to the stream's server.
func (s *server) addReplicated(ctx context.Context, entry *redis.XAddArgs) error {
	pipeline := s.client.Pipeline()
	pipeline.XAdd(ctx, entry)
	wait := pipeline.Do(ctx, "WAIT", 1, replicaTimeout.Milliseconds())
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	replicas, err := wait.Int()
	if err == nil && replicas == 0 {
		return errNoReplica
	}
	return err
}
