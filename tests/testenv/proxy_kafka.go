package testenv

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// advertising returns the URL of a relay to Kafka, whose answers give the proxy's address as the broker's.
func advertising(tb testing.TB, kafkaURL, proxyURL string) string {
	encode := func(url string) []byte {
		address := netip.MustParseAddrPort(strings.TrimPrefix(url, "kafka://"))
		return binary.BigEndian.AppendUint32([]byte(address.Addr().String()), uint32(address.Port()))
	}
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", strings.TrimPrefix(kafkaURL, "kafka://"))
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		var size uint32
		for binary.Read(server, binary.BigEndian, &size) == nil {
			answer := binary.BigEndian.AppendUint32(nil, size)
			answer = append(answer, make([]byte, size)...)
			if _, err := io.ReadFull(server, answer[4:]); err != nil {
				return
			}
			_, _ = client.Write(bytes.ReplaceAll(answer, encode(kafkaURL), encode(proxyURL))) // The copy above notices a failure.
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return "kafka://" + listener.Addr().String()
}
