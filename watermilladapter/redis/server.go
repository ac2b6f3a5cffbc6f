package redis

import (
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
	client  redis.UniversalClient
	verdict lazy.Value[verdict]
	// hadReplica stands in for INFO where that is forbidden. Only one look runs at a time.
	hadReplica bool
}

// verdict is the result of one look at a server's settings.
type verdict struct {
	// unsafe says why a message could be confirmed and then lost.
	unsafe error
	// awaitReplica says that a message counts only once a replica has it.
	awaitReplica bool
	expires      time.Time
}

func (v verdict) Alive() bool { return time.Now().Before(v.expires) }

// A client of several primaries is one of these.
type (
	cluster interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// serverOf returns the server that has a stream.
func (p *Publisher) serverOf(ctx context.Context, stream string) (_ *server, err error) {
	var node *redis.Client
	switch client := p.config.Client.(type) {
	case cluster:
		node, err = client.MasterForKey(ctx, stream)
	case ring:
		node, err = client.GetShardClientForKey(stream)
	default:
		return &p.onlyServer, nil
	}
	if err != nil {
		return nil, err
	}
	address := node.Options().Addr
	if known, ok := p.nodes.Load(address); ok && known.(*server).client == node {
		return known.(*server), nil
	}
	found := &server{client: node}
	p.nodes.Store(address, found)
	return found, nil
}

// inspect asks with INFO, as managed servers forbid CONFIG.
func (p *Publisher) inspect(s *server) (verdict, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	info, err := s.client.Info(ctx).Result()
	if err != nil && !isForbidden(err) {
		return verdict{}, err
	}
	answered, lasts := err == nil, recheckAnswered
	v := verdict{awaitReplica: !p.skipReplicas && hasReplica(info)}
	if !p.allowDrops {
		v.unsafe = evictionError(info)
	}
	if v.awaitReplica || !answered && !p.skipReplicas {
		acknowledged, err := s.client.Do(ctx, "WAIT", 1, probeTimeout.Milliseconds()).Int()
		if isForbidden(err) {
			v.unsafe = fmt.Errorf("redis: without WAIT a failover can lose confirmed messages; allow the user WAIT and INFO, or %s: %w", orSkip, err)
		} else if err != nil {
			return verdict{}, err
		}
		if !answered {
			s.hadReplica = s.hadReplica || acknowledged > 0
			v.awaitReplica = s.hadReplica
		}
	}
	if !answered && v.unsafe == nil {
		lasts = recheckForbidden
	}
	v.expires = time.Now().Add(lasts)
	return v, nil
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
