// Package examples runs the programs in the examples folder, and complete forms of the godoc examples that need a database.
package examples

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
)

func TestExamples(t *testing.T) {
	bin := t.TempDir()
	output, err := exec.Command("go", "build", "-o", bin, testenv.Module+"/examples/...").CombinedOutput()
	require.NoError(t, err, "%s", output)
	prints := func(t *testing.T, want, name string, args ...string) {
		process := testenv.Spawn(t, exec.Command(filepath.Join(bin, name), args...))
		require.NoError(t, process.Wait())
		require.Equal(t, want, process.Output())
	}
	for name, want := range map[string]string{
		"quickstart": "rolled back an order: the card was declined\ncommitted an order\nreceived order.paid {OrderID:1 Cents:4200}\n",
		"repository": "rolled back a payment: the card was declined\n" +
			`received {"order_id":1,"cents":4200}` + "\n" + `received {"order_id":1,"card":"valid"}` + "\n",
		"before":  `received {"user_id":1,"plan":"pro"}` + "\n",
		"after":   `received {"user_id":1,"plan":"pro"}` + "\n",
		"inbox":   "3 deliveries, 1 booking\n",
		"tracing": "POST /orders (same trace: true)\nsend orders (same trace: true)\nprocess orders (same trace: true)\n",
	} {
		t.Run(name, func(t *testing.T) { prints(t, want, name) })
	}
	t.Run("saga/local", func(t *testing.T) { testSaga(t, exec.Command(filepath.Join(bin, "saga"))) })
	t.Run("saga/nats", func(t *testing.T) {
		server := testenv.Private(t, testenv.NATS) // The shared one has the shop's topic "orders".
		testSaga(t, exec.Command(filepath.Join(bin, "saga"), "--broker", server.URL))
		for _, topic := range []string{"orders", "payments"} {
			_, err := testenv.JetStream(t, server.URL).StreamNameBySubject(topic)
			require.NoError(t, err, "the events went through the broker")
		}
	})
	t.Run("shop/local", func(t *testing.T) {
		testShop(t, exec.Command(filepath.Join(bin, "shop"), "--database", testenv.NewDatabase(t, testenv.SQLite).URL, "--listen", "127.0.0.1:0"))
	})
	for i, broker := range testenv.Brokers {
		t.Run("brokers/"+string(broker), func(t *testing.T) { prints(t, "received hello\n", "brokers", testenv.URL(t, broker)) })
		t.Run("shop/"+string(broker), func(t *testing.T) {
			testShop(t, exec.Command(filepath.Join(bin, "shop"),
				"--database", testenv.NewDatabase(t, testenv.Databases[i]).URL, "--broker", testenv.URL(t, broker), "--listen", "127.0.0.1:0"))
		})
	}
}

func testSaga(t *testing.T, cmd *exec.Cmd) {
	saga := testenv.Spawn(t, cmd)
	saga.Await(t, "order.cancelled")
	require.NoError(t, saga.Wait())
	// Each ID becomes a letter, in the order of appearance.
	letters := map[string]string{}
	output := regexp.MustCompile(`\b[0-9a-f]{8}\b`).ReplaceAllStringFunc(saga.Output(), func(id string) string {
		if letters[id] == "" {
			letters[id] = string(rune('A' + len(letters)))
		}
		return letters[id]
	})
	require.Equal(t, `order 1 is confirmed
  order.placed      id=A
  payment.taken     id=B correlation=A causation=A
  order.confirmed   id=C correlation=A causation=B
order 2 is cancelled
  order.placed      id=D
  payment.declined  id=E correlation=D causation=D
  order.cancelled   id=F correlation=D causation=E
`, output)
}

func testShop(t *testing.T, cmd *exec.Cmd) {
	shop := testenv.Spawn(t, cmd)
	base := shop.Await(t, `http://[\d.:]+`)
	call := func(method, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, base+path, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	require.JSONEq(t, `{"id":1,"status":"new","cents":4200}`, call("POST", "/orders?cents=4200"))
	for _, path := range []string{"/orders?cents=1", "/orders/1/pay", "/orders/1/pay", "/orders/2/pay"} {
		call("POST", path)
	}
	testenv.Eventually(t, "each payment is booked once", func() bool { return call("GET", "/revenue") == `{"cents":4201}`+"\n" })
	require.NoError(t, shop.Terminate())
}
