package testenv

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands between a client and a server, so that a test can break the network.
type Proxy struct {
	// URL is the server's URL with the proxy's address.
	URL string
	// Refuse closes new connections at once.
	Refuse atomic.Bool
	// Stall swallows all traffic, as a dead route does.
	Stall atomic.Bool
	// Requests counts the reads from clients. For those that wait for each answer, these are round trips.
	Requests atomic.Int64

	delay       time.Duration // how long the server's bytes take to reach the client
	route       atomic.Pointer[route]
	connections sync.Map
}

// route leads to a server. A connection keeps the route that it was opened on.
type route struct {
	address string
	silent  atomic.Bool
}

// NewProxy listens on loopback for the length of a test.
func NewProxy(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	return NewDelayingProxy(tb, serverURL, 0)
}

// NewDelayingProxy also adds a delay to each of the server's answers.
func NewDelayingProxy(tb testing.TB, serverURL string, delay time.Duration) *Proxy {
	tb.Helper()
	address, err := url.Parse(serverURL)
	require.NoError(tb, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	address.Host = listener.Addr().String()
	p := &Proxy{URL: address.String(), delay: delay}
	p.MoveTo(tb, serverURL)
	tb.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// MoveTo sends new connections to another server. Open ones stay where they are.
func (p *Proxy) MoveTo(tb testing.TB, serverURL string) {
	tb.Helper()
	address, err := url.Parse(serverURL)
	require.NoError(tb, err)
	if Kind(address.Scheme) == Kafka { // Its clients go by the address that it announces.
		address.Host = strings.TrimPrefix(advertising(tb, serverURL, p.URL), "kafka://")
	}
	p.route.Store(&route{address: address.Host})
}

// Silence makes the current server vanish, as a host that loses power does. Its connections, and those
// that are opened before the next [Proxy.MoveTo], stay open and never answer, even once the server has ended.
func (p *Proxy) Silence() { p.route.Load().silent.Store(true) }

// Cut closes every open connection.
func (p *Proxy) Cut() {
	for connection := range p.connections.Range {
		_ = connection.(net.Conn).Close()
	}
}

// Interrupt cuts every connection, and refuses new ones for a while.
func (p *Proxy) Interrupt(length time.Duration) {
	p.Refuse.Store(true)
	defer p.Refuse.Store(false)
	p.Cut()
	time.Sleep(length)
}

// Reset ends every open connection with a TCP reset.
func (p *Proxy) Reset() {
	for connection := range p.connections.Range {
		_ = connection.(*net.TCPConn).SetLinger(0) // It may have closed already.
	}
	p.Cut()
}

func (p *Proxy) serve(client net.Conn) {
	p.connections.Store(client, nil)
	defer p.connections.Delete(client)
	defer client.Close()
	if p.Refuse.Load() {
		return
	}
	route := p.route.Load()
	if !route.silent.Load() {
		p.connect(client, route)
	}
	if route.silent.Load() {
		_, _ = io.Copy(io.Discard, client)
	}
}

// connect passes bytes both ways until one side closes.
func (p *Proxy) connect(client net.Conn, route *route) {
	server, err := net.Dial("tcp", route.address)
	if err != nil {
		return
	}
	defer server.Close()
	stalled := func() bool { return p.Stall.Load() || route.silent.Load() }
	go func() {
		_, _ = io.Copy(stallingWriter{server, func() bool { p.Requests.Add(1); return stalled() }}, client)
		_ = server.Close()
	}()
	if p.delay > 0 {
		copyDelayed(stallingWriter{client, stalled}, server, p.delay)
		return
	}
	_, _ = io.Copy(stallingWriter{client, stalled}, server)
}

// copyDelayed writes each chunk a fixed time after it was read, so it adds latency and keeps the throughput.
func copyDelayed(to io.Writer, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inTransit := make(chan chunk, 4096)
	go func() {
		defer close(inTransit)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			inTransit <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for chunk := range inTransit {
		time.Sleep(time.Until(chunk.due))
		_, _ = to.Write(chunk.data) // What is in transit to a closed connection is lost.
	}
}

type stallingWriter struct {
	to      io.Writer
	stalled func() bool
}

func (w stallingWriter) Write(data []byte) (int, error) {
	if w.stalled() {
		return len(data), nil
	}
	return w.to.Write(data)
}
