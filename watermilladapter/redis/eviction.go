package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// How long a look at the server's settings holds, and how long it may take.
const (
	recheckAnswered  = time.Second
	recheckForbidden = time.Minute
	lookupTimeout    = 5 * time.Second
)

// verdict is the result of one look at the server's settings.
type verdict struct {
	drops   error // why the server would drop unread messages
	expires time.Time
}

func (v verdict) Alive() bool { return time.Now().Before(v.expires) }

// checkEviction returns an error if the server would evict streams when its memory is full.
func (p *Publisher) checkEviction(ctx context.Context) error {
	v, err := p.eviction.Get(ctx, p.inspect)
	if err != nil {
		return err
	}
	return v.drops
}

// inspect asks with INFO, as managed servers forbid CONFIG. A server that forbids both is trusted.
func (p *Publisher) inspect() (verdict, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	info, err := p.client.Info(ctx, "memory").Result()
	var refusal redis.Error
	if errors.As(err, &refusal) && (strings.HasPrefix(refusal.Error(), "NOPERM") || strings.HasPrefix(refusal.Error(), "ERR")) {
		return verdict{expires: time.Now().Add(recheckForbidden)}, nil
	}
	if err != nil {
		return verdict{}, err
	}
	v := verdict{expires: time.Now().Add(recheckAnswered)}
	if policy := infoField(info, "maxmemory_policy"); strings.HasPrefix(policy, "allkeys-") && infoField(info, "maxmemory") != "0" {
		v.drops = fmt.Errorf("redis: the maxmemory-policy %s evicts streams that nobody has read; set it to noeviction or a volatile-* policy, "+
			"or pass redis.AllowDrops() (allow_drops=true in a URL)", policy)
	}
	return v, nil
}

func infoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
