package gormplugin

import (
	"database/sql"
	"net/netip"
	"testing"
	"time"
)

type maskedNumber int

func (maskedNumber) String() string { return "***" }

type maskedStruct struct{ N int }

func (maskedStruct) String() string { return "***" }

func TestJoinKey(t *testing.T) {
	seven := 7
	for want, key := range map[string][]any{
		noID:                             nil,
		"-1":                             {int8(-1)},
		"18446744073709551615":           {^uint64(0)},
		"7":                              {&seven},
		"8":                              {maskedNumber(8)},
		"gormplugin.maskedStruct{N:1}":   {maskedStruct{1}},
		"9":                              {sql.NullInt64{Int64: 9, Valid: true}},
		"::1":                            {netip.IPv6Loopback()},
		"00ff":                           {[]byte{0, 255}},
		"0102":                           {[2]byte{1, 2}},
		"2025-01-02T02:04:05.000000006Z": {time.Date(2025, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))},
		`a,b\`:                           {`a,b\`},
		`a\,b,c`:                         {"a,b", "c"},
		`a\\,b`:                          {`a\`, "b"},
		",1":                             {(*int)(nil), 1},
	} {
		if got := joinKey(key); got != want {
			t.Errorf("%#v gives %q, want %q", key, got, want)
		}
	}
}
