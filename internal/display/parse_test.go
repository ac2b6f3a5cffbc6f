package display

import (
	"errors"
	"testing"
	"time"
)

func TestACapitalMIsAmbiguous(t *testing.T) {
	for _, text := range []string{"3M", " 3 M ", "-3M", "3M ago", "1.5M", "1M2d", "1M 15d", "1w1M"} {
		_, durationErr := ParseDuration(text)
		_, timeErr := ParseTime(text)
		if !errors.Is(durationErr, errMinutesOrMonths) || !errors.Is(timeErr, errMinutesOrMonths) {
			t.Errorf("%q gives %v and %v", text, durationErr, timeErr)
		}
	}
	for text, want := range map[string]time.Duration{"3m": 3 * time.Minute, "3 MIN": 3 * time.Minute, "1H 30m": 90 * time.Minute} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gives %v and %v", text, got, err)
		}
		if _, err := ParseTime(text); err != nil {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
