package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// The versions of NATS that [NATSCluster] can run.
const (
	CurrentNATS = ""
	OldestNATS  = "v2.10.27"
)

// NATSCluster starts so many JetStream servers for one test, and returns the URL of the first.
// One server is not clustered. Each gets the same extra lines of configuration.
func NATSCluster(tb testing.TB, version string, size int, extra string) string {
	tb.Helper()
	program := natsProgram(tb, version)
	var routes, addresses []string
	for range size {
		routes, addresses = append(routes, "127.0.0.1:"+FreePort()), append(addresses, "127.0.0.1:"+FreePort())
	}
	var servers []*Process
	for i, address := range addresses {
		dir := tb.TempDir()
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream { store_dir: %q }\n%s\n", i, address, dir, extra)
		if size > 1 {
			config += fmt.Sprintf("cluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		path := filepath.Join(dir, "nats.conf")
		require.NoError(tb, os.WriteFile(path, []byte(config), 0o644))
		servers = append(servers, Spawn(tb, exec.CommandContext(tb.Context(), program, "--config", path)))
	}
	for _, server := range servers {
		server.Await(tb, "Server is ready")
	}
	url := "nats://" + addresses[0]
	if size > 1 {
		js := JetStream(tb, url)
		Eventually(tb, "every server can take a replica", func() bool {
			// A stream that is made while the cluster forms may never answer, so each try has its own.
			_, err := js.AddStream(&nats.StreamConfig{Name: Name("ready"), Replicas: size}, nats.MaxWait(time.Second))
			return err == nil
		})
	}
	return url
}

func natsProgram(tb testing.TB, version string) string {
	tb.Helper()
	need(tb, StartVariable)
	prefix, err := Install(tb.Context(), string(NATS))
	require.NoError(tb, err)
	program := filepath.Join(prefix, version, "nats-server")
	if _, err := os.Stat(program); err != nil {
		install := exec.CommandContext(tb.Context(), "go", "install", "github.com/nats-io/nats-server/v2@"+version)
		install.Env = append(os.Environ(), "GOBIN="+filepath.Dir(program))
		output, err := install.CombinedOutput()
		require.NoError(tb, err, "%s", output)
	}
	return program
}

// JetStream returns a client that closes with the test.
func JetStream(tb testing.TB, url string) nats.JetStreamContext {
	tb.Helper()
	conn, err := nats.Connect(url)
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	js, err := conn.JetStream()
	require.NoError(tb, err)
	return js
}
