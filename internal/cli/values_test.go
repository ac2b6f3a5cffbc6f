package cli

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAsPeopleWriteThem(t *testing.T) {
	want := time.Date(2027, 1, 31, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-31", " 2027/1/31 ", "2027-01-31 00:00", "2027-01-31t00:00:00z", "2027-01-31 00:00:00Z", "2027-01-31T01:00:00.000+01:00",
		"2027-01-31 00:00:00 UTC", "2027-01-30 19:00:00 -0500", "2027-01-31 02:00:00+02", "2027-01-31 00:00:00 +0000 UTC",
	} {
		var got instant
		if err := got.Set(text); err != nil || !time.Time(got).Equal(want) {
			t.Errorf("%q: got %v, %v; want %v", text, time.Time(got), err, want)
		}
	}
	if err := new(instant).Set("01/02/2027"); err == nil || !strings.Contains(err.Error(), "either the day or the month") {
		t.Errorf("an ambiguous date: got the error %v", err)
	}
}

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{"36h", "1d12h", "1.5 Days", "1 day 720 minutes"} {
		var got duration
		if err := got.Set(text); err != nil || time.Duration(got) != 36*time.Hour {
			t.Errorf("%q: got %v, %v; want 36h", text, time.Duration(got), err)
		}
	}
	for _, text := range []string{"", "7", "-1h", "1 month", "1y", "99999999w"} {
		if new(duration).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
