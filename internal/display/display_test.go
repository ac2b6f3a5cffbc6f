package display

import (
	"testing"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

func TestFormats(t *testing.T) {
	const emoji = "👩\u200d👧 ❤\ufe0f\u200d🔥 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f \U0001fae9"
	for _, c := range []struct{ want, got string }{
		{`é "🦆"\x1b[2J\u009b\u202e\xff\n`, Line("é \"🦆\"\x1b[2J\u009b\u202e\xff\n")},
		{emoji, Line(emoji)},
		{`a\u200db\U000e0067`, Line("a\u200db\U000e0067")},
		{"a\n\tb\\r", Block("a\n\tb\r")},
		{"~1,234,567", Count(outbox.Count{N: 1234567, Estimated: true})},
		{`Some events are held. The topics "a", "b" and more are failing. The topic "d\n" is slow.`, Scope{}.HealthOf(outbox.Status{
			Forwarders: []string{"one"},
			Topics: []outbox.TopicStatus{
				{Topic: "a", Health: outbox.TopicFailing},
				{Topic: "b", Health: outbox.TopicFailing},
				{Topic: "c", Health: outbox.TopicFailing},
				{Topic: "d\n", Health: outbox.TopicSlow},
				{Topic: "e", Health: outbox.TopicFlowing},
			},
		}).Summary},
		{"100", Count(outbox.Count{N: 100})},
		{"1 d 2 h", Age(26*time.Hour + time.Minute)},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
