package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// These ports lie below those that the system gives to outgoing connections,
// one of which could take a server's port while that starts or restarts.
const firstPort, lastPort = 10_000, 32_000

// reservations holds a UDP socket for each port that was handed out, which keeps other test processes from choosing it.
var reservations sync.Map

// FreePort returns a loopback port that nothing listens on, and that stays this process's.
func FreePort() string {
	for range 1000 {
		port := strconv.Itoa(firstPort + rand.IntN(lastPort-firstPort))
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		reservations.Store(port, reservation)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
	panic("testenv: no port is free")
}
