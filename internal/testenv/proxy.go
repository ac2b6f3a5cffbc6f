package testenv

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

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

	connections sync.Map
}

// NewProxy listens on loopback for the length of a test.
func NewProxy(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	address, err := url.Parse(serverURL)
	require.NoError(tb, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	target := address.Host
	address.Host = listener.Addr().String()
	p := &Proxy{URL: address.String()}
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
			go p.serve(client, target)
		}
	}()
	return p
}

// Cut closes every open connection.
func (p *Proxy) Cut() {
	for connection := range p.connections.Range {
		_ = connection.(net.Conn).Close()
	}
}

func (p *Proxy) serve(client net.Conn, target string) {
	p.connections.Store(client, nil)
	defer p.connections.Delete(client)
	defer client.Close()
	if p.Refuse.Load() {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(stallingWriter{to, &p.Stall}, from)
		_ = to.Close()
	}
	go pipe(server, client)
	pipe(client, server)
}

type stallingWriter struct {
	to    io.Writer
	stall *atomic.Bool
}

func (w stallingWriter) Write(data []byte) (int, error) {
	if w.stall.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}
