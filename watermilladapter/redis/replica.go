package redis

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A primary answers before its replicas have an entry, so a failover would lose what it has confirmed.
// Any replica may be the one that is promoted, so a message waits for all that keep up.

const (
	// replicaTimeout is how long a message waits for the replicas.
	replicaTimeout = time.Second
	// probeTimeout is how long WAIT may take when it only tells whether there are any.
	probeTimeout = 100 * time.Millisecond
	// maxLag is the most seconds for which a replica that keeps up is silent. It reports every second.
	maxLag = 2
	// A replica is still awaited for so long after it was last seen: it may have left because it was promoted.
	// Without INFO one that is stalled cannot be seen, so that grace outlasts the primary's own patience of a minute.
	grace, graceWithoutInfo = 10 * time.Second, 70 * time.Second

	orSkip = "pass redis.SkipReplicas() (skip_replicas=true in a URL)"
)

var onlineReplica = regexp.MustCompile(`,state=online,.*\blag=(\d+)`)

// replicasIn counts those in INFO that keep up. If none does, one must catch up. One that is still loading cannot take over.
// Under min-replicas-to-write there is one whenever a write succeeds, even if it has only just come back.
func replicasIn(info string) (keepUp int) {
	online := onlineReplica.FindAllStringSubmatch(info, -1)
	for _, replica := range online {
		if lag, err := strconv.Atoi(replica[1]); err == nil && lag <= maxLag {
			keepUp++
		}
	}
	if len(online) > 0 || infoField(info, "min_slaves_good_slaves") != "" {
		return max(keepUp, 1)
	}
	return 0
}

// replicaMemory remembers the most replicas that a primary has had of late.
type replicaMemory struct {
	primary string // its run ID, as an address can lead to another after a failover
	count   int
	until   time.Time
}

// awaited takes a count, and returns how many replicas a message must wait for.
func (m *replicaMemory) awaited(primary string, count int, grace time.Duration) int {
	if now := time.Now(); primary != m.primary || count >= m.count || now.After(m.until) {
		*m = replicaMemory{primary, count, now.Add(grace)}
	}
	return m.count
}

// add appends an entry, and returns once so many replicas have it. WAIT covers only the writes of its own connection,
// so all goes in one pipeline. asking is for a cluster's node to which the stream is moving.
func (s *server) add(ctx context.Context, entry *redis.XAddArgs, replicas int, asking bool) error {
	if replicas == 0 && !asking {
		return s.client.XAdd(ctx, entry).Err()
	}
	pipeline := s.patient.Pipeline()
	if asking {
		pipeline.Do(ctx, "ASKING")
	}
	pipeline.XAdd(ctx, entry)
	wait := pipeline.Do(ctx, "WAIT", replicas, replicaTimeout.Milliseconds())
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	confirmed, err := wait.Int()
	if err == nil && confirmed < replicas {
		return fmt.Errorf("redis: %d of %d replicas have confirmed the message within %v; mend the others, or %s", confirmed, replicas, replicaTimeout, orSkip)
	}
	return err
}
