package release

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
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
	// The dump of format 3 has only what that adds.
	for _, dumps := range [][]string{{"format1"}, {"format2"}, {"format2", "format3"}} {
		t.Run(dumps[len(dumps)-1], func(t *testing.T) { opens(t, dumps) })
	}
}

func load(t *testing.T, d testenv.Database, dumps ...string) {
	if strings.HasPrefix(d.URL, "mysql") {
		d.URL += "?multiStatements=true"
	}
	for _, format := range dumps {
		dump, err := os.ReadFile("../../testdata/" + format + "/" + string(d.Kind) + ".sql")
		require.NoError(t, err)
		_, err = d.Open(t).Exec(string(dump))
		require.NoError(t, err)
	}
}

func opens(t *testing.T, dumps []string) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		load(t, d, dumps...)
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

// The group "books" got the same events but the delayed one, and has each in the same state.
func TestAGroupOfFormat3Opens(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		load(t, d, "format2", "format3")
		o, db, sink, ctx := d.Outbox(t), d.Gorm(t, gorm.Config{}), &testenv.Sink{}, t.Context()
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		consumer, err := inbox.NewConsumer(db, local.NewSource(), inbox.ConsumerConfig{Group: "books", Concurrency: 1})
		require.NoError(t, err)
		inbox.Handle(consumer, "shop", func(ctx context.Context, _ *gorm.DB, _ outbox.Raw) error {
			return sink.Publish(ctx, new(inbox.MessageOf(ctx)))
		})

		// The outbox delivers its copies, of which only the delayed one is new to the group.
		testenv.Forward(t, o.Store, local.NewPublisher(), watermilladapter.Config{})
		_, err = o.Retry(ctx, outbox.Filter{})
		require.NoError(t, err)
		_, err = o.Replay(ctx, outbox.Filter{})
		require.NoError(t, err)
		for _, state := range []outbox.State{outbox.Pending, outbox.Waiting, outbox.Held, outbox.Delayed} {
			testenv.AwaitCount(t, o, state, 0)
		}
		books, err := o.Group(ctx, "books")
		require.NoError(t, err)
		testenv.AwaitCount(t, books, outbox.Delivered, 1)
		testenv.Background(t, consumer.Run)
		sink.Await(t, 6)
		_, err = books.Retry(ctx, outbox.Filter{})
		require.NoError(t, err)

		got, want := map[string][]outbox.Message{}, map[string][]outbox.Message{}
		for _, m := range sink.Await(t, len(dumped())-1) {
			got[m.Key.ID] = append(got[m.Key.ID], m)
		}
		for _, m := range dumped()[1:] {
			m.Unordered = m.Key.ID == ""
			want[m.Key.ID] = append(want[m.Key.ID], m)
		}
		require.Equal(t, want, got)
	})
}
