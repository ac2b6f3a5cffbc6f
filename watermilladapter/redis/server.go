package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/internal/lazy"
)

// How long a look at a server's settings holds, and how long it may take.
const (
	recheckAnswered  = time.Second
	recheckForbidden = time.Minute
	lookupTimeout    = 5 * time.Second
)

// server is the primary that has a stream: the only one, or one of a cluster or a ring.
type server struct {
	client redis.UniversalClient
	// patient is the same client, with time for WAIT. After a timeout, go-redis would append the entry again.
	patient  redis.UniversalClient
	verdict  lazy.Value[verdict]
	replicas replicaMemory // Only one look runs at a time.
}

func newServer(client redis.UniversalClient) *server {
	s := &server{client: client, patient: client}
	if single, ok := client.(*redis.Client); ok && single.Options().ReadTimeout > 0 {
		s.patient = single.WithTimeout(single.Options().ReadTimeout + replicaTimeout)
	}
	return s
}

// verdict is the result of one look at a server's settings.
type verdict struct {
	// unsafe says why a message could be confirmed and then lost.
	unsafe error
	// replicas is how many must have a message before it counts.
	replicas int
	expires  time.Time
}

func (v verdict) Alive() bool { return time.Now().Before(v.expires) }

var errHiddenCluster = errors.New("redis: the client hides which node of the cluster has a stream, so its replicas cannot be awaited; " +
	"pass the *redis.ClusterClient itself, or " + orSkip)

// inspect asks with INFO, as managed servers forbid CONFIG.
func (p *Publisher) inspect(s *server) (v verdict, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	info, err := s.client.Info(ctx).Result()
	answered := err == nil
	switch {
	case !answered && !isForbidden(err):
		return v, err
	case infoField(info, "role") == "slave": // It will refuse or redirect the write. It may be promoted soon, so the verdict does not last.
		return v, nil
	}
	if !p.skipReplicas {
		v, err = s.judgeReplicas(ctx, info, answered)
		if err != nil {
			return v, err
		}
	}
	if !p.allowDrops {
		v.unsafe = cmp.Or(v.unsafe, evictionError(info))
	}
	v.expires = time.Now().Add(recheckAnswered)
	if !answered && v.replicas == 0 && v.unsafe == nil {
		v.expires = time.Now().Add(recheckForbidden)
	}
	return v, nil
}

// judgeReplicas also tries WAIT where it is needed: if that failed after the write, each retry would add a copy.
func (s *server) judgeReplicas(ctx context.Context, info string, answered bool) (v verdict, _ error) {
	if _, single := s.client.(*redis.Client); !single && infoField(info, "cluster_enabled") == "1" {
		return verdict{unsafe: errHiddenCluster}, nil
	}
	if answered {
		v.replicas = s.replicas.awaited(infoField(info, "run_id"), replicasIn(info), grace)
		if v.replicas == 0 {
			return v, nil
		}
	}
	confirmed, err := s.patient.Do(ctx, "WAIT", 1, probeTimeout.Milliseconds()).Int()
	switch {
	case redis.HasErrorPrefix(err, "WAIT cannot be used with"): // a replica
		return v, err
	case isForbidden(err):
		return verdict{unsafe: fmt.Errorf("redis: without WAIT a failover can lose confirmed messages; allow the user WAIT and INFO, or %s: %w", orSkip, err)}, nil
	case err == nil && !answered:
		v.replicas = s.replicas.awaited("", confirmed, graceWithoutInfo)
	}
	return v, err
}

func isForbidden(err error) bool {
	var refusal redis.Error
	return errors.As(err, &refusal) && (strings.HasPrefix(refusal.Error(), "NOPERM") || strings.HasPrefix(refusal.Error(), "ERR"))
}

func evictionError(info string) error {
	policy := infoField(info, "maxmemory_policy")
	if !strings.HasPrefix(policy, "allkeys-") || infoField(info, "maxmemory") == "0" {
		return nil
	}
	return fmt.Errorf("redis: the maxmemory-policy %s evicts streams that nobody has read; set it to noeviction or a volatile-* policy, "+
		"or pass redis.AllowDrops() (allow_drops=true in a URL)", policy)
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
