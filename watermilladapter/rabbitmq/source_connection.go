package rabbitmq

import (
	"cmp"
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/internal/intake"
	"github.com/gormbox/gormbox/internal/pace"
)

const (
	// readerHeartbeat makes the broker drop a frozen reader, after two to three times as long.
	readerHeartbeat = 4 * time.Second
	// maxHeldBytes leaves room for the batch that is being stored, and the next ones.
	maxHeldBytes = 4 * intake.MaxBatchBytes
)

// readerConnection is the connection of one Read.
type readerConnection struct {
	*amqp091.Connection
	socket *pausingSocket
}

// dialReader connects. A second after the end of ctx the socket closes, which ends any call that still waits.
func dialReader(ctx context.Context, given amqp.ConnectionConfig) (readerConnection, error) {
	config := dialConfig(given)
	config.Heartbeat = cmp.Or(config.Heartbeat, readerHeartbeat)
	socket, dial := &pausingSocket{ended: ctx.Done(), released: make(chan struct{}, 1)}, config.Dial
	config.Dial = func(network, address string) (net.Conn, error) {
		opened, err := dial(network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { time.AfterFunc(closeTimeout, func() { _ = opened.Close() }) })
		socket.Conn = opened
		return socket, nil
	}
	var conn *amqp091.Connection
	dialed := make(chan error, 1)
	go func() {
		var err error
		conn, err = amqp091.DialConfig(given.AmqpURI, config)
		dialed <- err
	}()
	select {
	case err := <-dialed:
		return readerConnection{conn, socket}, err
	case <-ctx.Done():
		return readerConnection{}, context.Cause(ctx)
	}
}

// pausingSocket stops reading while many bytes wait to be stored.
// RabbitMQ limits only the number of unacknowledged messages, and the client buffers all that it gets.
type pausingSocket struct {
	net.Conn
	held     atomic.Int64
	released chan struct{}
	ended    <-chan struct{}
}

func (s *pausingSocket) hold(size int) { s.held.Add(int64(size)) }

func (s *pausingSocket) release(size int) {
	s.held.Add(-int64(size))
	pace.Raise(s.released)
}

func (s *pausingSocket) Read(data []byte) (int, error) {
	for s.held.Load() > maxHeldBytes {
		select {
		case <-s.released:
		case <-s.ended:
			return s.Conn.Read(data)
		}
		// The client's deadline is for a silent broker, and may have passed meanwhile.
		if err := s.SetReadDeadline(time.Now().Add(3 * readerHeartbeat)); err != nil {
			return 0, err
		}
	}
	return s.Conn.Read(data)
}
