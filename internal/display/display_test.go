package display

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
)

func TestFormats(t *testing.T) {
	require.Equal(t, `é "🦆"\x1b[2J\u009b\u202e\xff\n`, Line("é \"🦆\"\x1b[2J\u009b\u202e\xff\n"))
	require.Equal(t, "a\n\tb\\r", Block("a\n\tb\r"))
	require.Equal(t, "~1,234,567", Count(outbox.Count{N: 1234567, Estimated: true}))
	require.Equal(t, "100", Count(outbox.Count{N: 100}))
	require.Equal(t, "1 d 2 h", Age(26*time.Hour+time.Minute))
}
