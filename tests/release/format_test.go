package release

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// dumped returns the events of the dumps, in the order that they were written. Each one's name is its state.
func dumped() (messages []outbox.Message) {
	for i, row := range [][2]string{
		{"delivered", "done"}, {"held", "Größe 🦆"}, {"waiting", "Größe 🦆"}, {"dead", "b "}, {"waiting", "b "}, {"delayed", "c"},
		{"pending", "Größe 🦆"}, {"pending", "b "}, {"pending", "b"}, {"pending", ""},
	} {
		m := testenv.Event(row[1], "\x00\xff'\\"+row[0])
		m.ID, m.EventType = "018f3a5e-7c1d-7b2a-9f00-00000000000"+string(rune('0'+i)), row[0]
		m.Topic, m.ContentType, m.Metadata = "shop", "application/octet-stream", map[string]string{"tenant": `é"`}
		m.OccurredAt, m.Unordered = time.Date(2027, 1, 2, 3, 4, 5, i*1000, time.UTC), row[0] == "delayed" || row[1] == ""
		messages = append(messages, m)
	}
	return messages
}

func TestEveryFormatOpens(t *testing.T) {
	for _, format := range []string{"format1", "format2"} {
		t.Run(format, func(t *testing.T) { opens(t, format) })
	}
}

func opens(t *testing.T, format string) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		dump, err := os.ReadFile("../../testdata/" + format + "/" + string(d.Kind) + ".sql")
		require.NoError(t, err)
		loader := d
		if strings.HasPrefix(d.URL, "mysql") {
			loader.URL += "?multiStatements=true"
		}
		_, err = loader.Open(t).Exec(string(dump))
		require.NoError(t, err)

		o, sink, ctx := d.Outbox(t), &testenv.Sink{}, t.Context()
		status, err := o.Status(ctx)
		require.NoError(t, err)
		require.Equal(t, map[outbox.State]outbox.Count{
			outbox.Pending: {N: 4}, outbox.Delayed: {N: 1}, outbox.Held: {N: 1}, outbox.Waiting: {N: 2}, outbox.Dead: {N: 1}, outbox.Delivered: {N: 1},
		}, status.Counts)
		dead, err := o.Show(ctx, outbox.Filter{State: outbox.Dead})
		require.NoError(t, err)
		require.Equal(t, "refused 🚫", dead.LastError)

		require.NoError(t, o.Put(ctx, testenv.Event("b ", "new")))
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		sink.Await(t, 6)
		_, err = o.Retry(ctx, outbox.Filter{})
		require.NoError(t, err)
		_, err = o.Replay(ctx, outbox.Filter{})
		require.NoError(t, err)

		got, want := map[string][]outbox.Message{}, map[string][]outbox.Message{}
		for _, m := range sink.Await(t, len(dumped())+1) {
			delete(m.Metadata, outbox.MetadataReplayID)
			got[m.Key.ID] = append(got[m.Key.ID], m)
		}
		for _, m := range dumped() {
			want[m.Key.ID] = append(want[m.Key.ID], m)
		}
		require.Equal(t, "new", string(got["b "][3].Payload))
		got["b "] = got["b "][:3]
		require.Equal(t, want, got)

		in, err := inbox.New(d.Gorm(t, gorm.Config{}), inbox.Config{})
		require.NoError(t, err)
		require.NoError(t, in.Process(ctx, "books", dumped()[0].ID, func(*gorm.DB) error { return os.ErrExist }))
	})
}
