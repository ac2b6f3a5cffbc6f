package display

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	durationPart = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?|ays?|eeks?)?`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
	errDuration = errors.New("write a duration with its unit, such as 90s, 15m, 12h or 7d")

	minutesOrMonths    = regexp.MustCompile(`\d\s*M(\b|\d|(?i:ago))`)
	errMinutesOrMonths = errors.New("a capital M could be minutes or months; write minutes as 3m, and months in days, as 90d")
)

const longestDuration = 200 * 365 * 24 * time.Hour

// ParseDuration also takes days, weeks and the units' names.
func ParseDuration(text string) (time.Duration, error) {
	if minutesOrMonths.MatchString(text) {
		return 0, errMinutesOrMonths
	}
	text = strings.ToLower(strings.TrimSpace(text))
	total := 0.0
	for rest := text; text != "0"; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, errDuration
		}
		amount, _ := strconv.ParseFloat(part[1], 64) // Too large gives infinity.
		total += amount * float64(units[part[2]])
		if total > float64(longestDuration) {
			return 0, errors.New("it is over 200 years")
		}
		rest = rest[len(part[0]):]
		if rest == "" {
			break
		}
	}
	return time.Duration(total), nil
}

var (
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:T|\s+|$)`)
	yearLast  = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}`)
	zoneWords = strings.NewReplacer(" +0000 UTC", "Z", " UTC", "Z", " GMT", "Z", " +", "+", " -", "-", " Z", "Z")
)

// ParseTime takes a time, or a duration for so long ago. A time without a zone is UTC, as in [Time].
func ParseTime(text string) (time.Time, error) {
	if minutesOrMonths.MatchString(text) {
		return time.Time{}, errMinutesOrMonths
	}
	ago, err := ParseDuration(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "-"), "ago"))
	text = strings.ToUpper(strings.TrimSpace(text))
	if text == "NOW" || err == nil {
		return time.Now().Add(-ago), nil
	}
	plain := strings.TrimSpace(zoneWords.Replace(yearFirst.ReplaceAllString(text, "$1-$2-$3 ")))
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if parsed, err := time.Parse("2006-1-2"+clock+zone, plain); err == nil && !parsed.IsZero() {
				return parsed, nil
			}
		}
	}
	if yearLast.MatchString(text) {
		return time.Time{}, errors.New("either the day or the month could come first; write the date as 2027-01-31")
	}
	return time.Time{}, errors.New("write a time as 2027-01-31, 2027-01-31 14:00 (UTC), 2027-01-31T14:00:00+01:00, or 2h for that long ago")
}
