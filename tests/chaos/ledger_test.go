package chaos

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckerCatchesPlantedFaults(t *testing.T) {
	accounts := []Account{{ID: 1, Version: 3, Checksum: 60}}
	event := func(version int, nonce int64) Changed { return Changed{Account: 1, Version: version, Nonce: nonce} }
	a, b, c := event(1, 10), event(2, 20), event(3, 30)
	for name, planted := range map[string]struct {
		received []Changed
		want     Report
	}{
		"nothing":                {[]Changed{a, b, c}, Report{}},
		"a late duplicate":       {[]Changed{a, b, a, c}, Report{Duplicates: 1}},
		"a loss":                 {[]Changed{a, c}, Report{Lost: 1}},
		"a swap":                 {[]Changed{b, a, c}, Report{OutOfOrder: 1}},
		"a phantom at the end":   {[]Changed{a, b, c, event(4, 40)}, Report{Phantom: 1}},
		"a phantom beside":       {[]Changed{a, b, event(2, 21), c}, Report{Phantom: 1}},
		"a phantom in its place": {[]Changed{a, event(2, 21), c}, Report{Lost: 1, Phantom: 1}},
	} {
		planted.want.Events = 3
		require.Equal(t, planted.want, Check(accounts, planted.received), name)
	}
}
