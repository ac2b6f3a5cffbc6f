package outbox_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
)

type cart struct {
	outbox.Recorder
	ID uint
}

type tagged struct {
	Nested  struct{ Number int }
	Number  int64  `outbox:"id"`
	Text    string `json:"text,omitempty" outbox:" ID "`
	Quoted  *uint  `json:"quoted,string" outbox:"id"`
	Present int    `outbox:"id"`
}

func (*tagged) EventName() string { return "tagged" }

func TestIDFieldsAreFilledIn(t *testing.T) {
	m, err := outbox.NewMessage(&tagged{Present: 5}, outbox.Aggregate("carts", "9007199254740993"))
	require.NoError(t, err)
	require.Equal(t, `{"Nested":{"Number":0},"Number":9007199254740993,"text":"9007199254740993","quoted":"9007199254740993","Present":5}`, string(m.Payload))

	_, err = outbox.NewMessage(&tagged{}, outbox.Aggregate("carts", `1,"admin":true`))
	require.ErrorContains(t, err, "does not fit the field Number")
	_, err = outbox.NewMessage((*tagged)(nil))
	require.ErrorIs(t, err, outbox.ErrInvalidEvent)
}

type disguised struct {
	Before string
	List   []map[string]int
	ID     *int `json:"a.b<*" outbox:"id"`
	After  string
}

func (disguised) EventName() string { return "disguised" }

func FuzzOnlyTheIDChanges(f *testing.F) {
	for _, text := range []string{"", "a.b<*", `","a.b\u003c*":null,"`, `\`, `\"}]`, "é\u2028\x00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		event := disguised{Before: text, List: []map[string]int{{text: 0}}, After: text}
		m, err := outbox.NewMessage(event, outbox.Aggregate("carts", "7"))
		require.NoError(t, err)
		event.ID = new(7)
		want, err := json.Marshal(event)
		require.NoError(t, err)
		require.Equal(t, string(want), string(m.Payload))
	})
}

func TestRecordEncodesAtOnce(t *testing.T) {
	c, event, raw := &cart{}, &tagged{Present: 1}, outbox.Raw{Name: "raw", Payload: []byte("a")}
	c.Record(event)
	c.Record(raw)
	event.Present, raw.Payload[0] = 2, 'b'
	pending := outboxtest.Pending(t, c)
	require.Equal(t, []*tagged{{Present: 1}}, outboxtest.Decode[*tagged](t, pending))
	require.Equal(t, "a", string(pending[1].Payload))
	c.ClearEvents()
	require.Empty(t, outboxtest.Pending(t, c))
}

func TestRecorderLeavesNoTrace(t *testing.T) {
	c := cart{ID: 1}
	c.Record(&tagged{})
	encoded, err := json.Marshal(c)
	require.NoError(t, err)
	require.JSONEq(t, `{"ID":1}`, string(encoded))
	var (
		buffer  bytes.Buffer
		decoded cart
	)
	require.NoError(t, gob.NewEncoder(&buffer).Encode(c))
	require.NoError(t, gob.NewDecoder(&buffer).Decode(&decoded))
	require.True(t, decoded == cart{ID: 1})
}
