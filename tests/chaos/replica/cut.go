//go:build unix

package main

import (
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// cutOn has a signal cut this process's connections to a server, as soon as it has any.
// A proxy would not do, since Kafka's clients go by the address that it announces.
func cutOn(trigger os.Signal, serverURL string) {
	port := must(strconv.Atoi(must(url.Parse(serverURL)).Port()))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, trigger)
	go func() {
		for range signals {
			for !cut(port) {
				time.Sleep(20 * time.Millisecond)
			}
			fmt.Println("replica: cut")
		}
	}()
}

// descriptors is more than a replica has open.
const descriptors = 1024

// cut shuts the sockets down under the clients that use them.
func cut(port int) (found bool) {
	for descriptor := range descriptors {
		peer, _ := syscall.Getpeername(descriptor) // Most are no sockets.
		if address, ok := peer.(*syscall.SockaddrInet4); ok && address.Port == port {
			found = syscall.Shutdown(descriptor, syscall.SHUT_RDWR) == nil || found
		}
	}
	return found
}
