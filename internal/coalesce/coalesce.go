// Package coalesce turns many small writes to a connection into few large ones.
package coalesce

import (
	"context"
	"net"
	"runtime"
	"sync"
)

// highWater is the backlog above which [Conn.AwaitRoom] waits.
const highWater = 4 << 20

// Conn is a connection whose Write only queues. An error in sending closes it.
type Conn struct {
	net.Conn

	mu      sync.Mutex
	queued  []byte
	spare   []byte
	sending bool
	drained chan struct{} // not nil while somebody waits for room
	err     error
}

// Write implements [net.Conn]. It never blocks.
func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	c.queued = append(c.queued, data...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return len(data), nil
}

func (c *Conn) send() {
	runtime.Gosched() // Other writers that are ready go first.
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queued) > 0 && c.err == nil {
		batch := c.queued
		c.queued, c.spare = c.spare, nil
		c.mu.Unlock()
		_, err := c.Conn.Write(batch)
		if err != nil {
			_ = c.Close() // The reader reports it.
		}
		c.mu.Lock()
		c.err = err
		if cap(batch) <= highWater {
			c.spare = batch[:0]
		}
		if c.drained != nil {
			close(c.drained)
			c.drained = nil
		}
	}
	c.sending = false
}

// AwaitRoom waits while much is queued, so that a peer that does not read cannot fill the memory.
func (c *Conn) AwaitRoom(ctx context.Context) error {
	c.mu.Lock()
	for len(c.queued) > highWater && c.err == nil {
		if c.drained == nil {
			c.drained = make(chan struct{})
		}
		drained := c.drained
		c.mu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	return c.err
}
