package redis

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/gormbox/gormbox/outbox"
)

// A client of several primaries is one of these. Each has its own settings and replicas, so messages go straight to it.
type (
	cluster interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ForEachShard(ctx context.Context, visit func(context.Context, *redis.Client) error) error
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// add appends an entry on its stream's server. It follows one redirection, and leaves further ones to a retry.
func (p *Publisher) add(ctx context.Context, entry *redis.XAddArgs) error {
	s, err := p.serverOf(ctx, entry.Stream)
	if err == nil {
		err = p.addOn(ctx, s, entry, false)
	}
	nodes, isCluster := p.config.Client.(cluster)
	if err == nil || !isCluster {
		return err
	}
	nodes.ReloadState(ctx)
	address, asking := redis.IsAskError(err)
	if !asking {
		address, _ = redis.IsMovedError(err)
	}
	if target := nodeAt(ctx, nodes, address); target != nil {
		return p.addOn(ctx, p.serverAt(target), entry, asking)
	}
	return err
}

func (p *Publisher) addOn(ctx context.Context, s *server, entry *redis.XAddArgs, asking bool) error {
	v, err := s.verdict.Get(ctx, func() (verdict, error) { return p.inspect(s) })
	if err := errors.Join(err, v.unsafe); err != nil {
		return outbox.Unavailable(err)
	}
	return s.add(ctx, entry, v.replicas, asking)
}

// serverOf returns the server that has a stream.
func (p *Publisher) serverOf(ctx context.Context, stream string) (_ *server, err error) {
	var node *redis.Client
	switch client := p.config.Client.(type) {
	case cluster:
		node, err = client.MasterForKey(ctx, stream)
	case ring:
		node, err = client.GetShardClientForKey(stream)
	default:
		return p.onlyServer, nil
	}
	if err != nil {
		return nil, err
	}
	return p.serverAt(node), nil
}

func (p *Publisher) serverAt(node *redis.Client) *server {
	address := node.Options().Addr
	if known, ok := p.nodes.Load(address); ok && known.(*server).client == node {
		return known.(*server)
	}
	s := newServer(node)
	p.nodes.Store(address, s)
	return s
}

// nodeAt returns nil if the client knows no node at that address.
func nodeAt(ctx context.Context, nodes cluster, address string) *redis.Client {
	if address == "" {
		return nil
	}
	var found atomic.Pointer[redis.Client]
	_ = nodes.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error { // After an error none is found.
		if node.Options().Addr == address {
			found.Store(node)
		}
		return nil
	})
	return found.Load()
}
