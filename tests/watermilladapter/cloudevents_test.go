package watermilladapter_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
)

func TestTheSDKReadsCloudEvents(t *testing.T) {
	o, pubSub := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), inProcess()
	_, err := watermilladapter.NewForwarder(o, pubSub, watermilladapter.Config{CloudEvents: &watermilladapter.CloudEvents{}})
	require.ErrorContains(t, err, "CloudEvents.Source")

	sink := testenv.Consume(t, pubSub, "orders")
	testenv.Forward(t, o, pubSub, watermilladapter.Config{CloudEvents: &watermilladapter.CloudEvents{Source: "/shop", Prefix: "ce-"}})
	require.NoError(t, o.Put(t.Context(), testenv.Event("42", `{"cents":5}`)))
	m, header := sink.Await(t, 1)[0], http.Header{}
	for name, value := range m.Metadata {
		header.Set(name, value)
	}
	event, err := binding.ToEvent(t.Context(), cehttp.NewMessage(header, io.NopCloser(bytes.NewReader(m.Payload))))
	require.NoError(t, err)
	require.NoError(t, event.Validate())
	require.Equal(t, []string{"1.0", m.ID, "/shop", "order.changed", "42", "application/json", `{"cents":5}`},
		[]string{event.SpecVersion(), event.ID(), event.Source(), event.Type(), event.Subject(), event.DataContentType(), string(event.Data())})
	require.True(t, m.OccurredAt.Equal(event.Time()))
}
