package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// duration is a flag that also takes days, weeks and the units' names.
type duration time.Duration

var (
	durationPart = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?|ays?|eeks?)?`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
	errDuration = errors.New("write a duration with its unit, such as 90s, 15m, 12h or 7d")
)

const longestDuration = 200 * 365 * 24 * time.Hour

func (d *duration) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	total := 0.0
	for rest := text; text != "0"; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return errDuration
		}
		amount, _ := strconv.ParseFloat(part[1], 64) // Too large gives infinity.
		total += amount * float64(units[part[2]])
		if total > float64(longestDuration) {
			return errors.New("it is over 200 years")
		}
		rest = rest[len(part[0]):]
		if rest == "" {
			break
		}
	}
	*d = duration(total)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }

// instant is a flag for a time, or for so long ago. A time without a zone is UTC, as in the output.
type instant time.Time

var (
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:T|\s+|$)`)
	yearLast  = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}`)
	zoneWords = strings.NewReplacer(" +0000 UTC", "Z", " UTC", "Z", " GMT", "Z", " +", "+", " -", "-", " Z", "Z")
)

func (i *instant) Set(text string) error {
	text = strings.ToUpper(strings.TrimSpace(text))
	var ago duration
	if text == "NOW" || ago.Set(strings.TrimSuffix(strings.TrimPrefix(text, "-"), "AGO")) == nil {
		*i = instant(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	plain := strings.TrimSpace(zoneWords.Replace(yearFirst.ReplaceAllString(text, "$1-$2-$3 ")))
	for _, clock := range []string{"", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if parsed, err := time.Parse("2006-1-2"+clock+zone, plain); err == nil && !parsed.IsZero() {
				*i = instant(parsed)
				return nil
			}
		}
	}
	if yearLast.MatchString(text) {
		return errors.New("either the day or the month could come first; write the date as 2027-01-31")
	}
	return errors.New("write a time as 2027-01-31, 2027-01-31 14:00 (UTC), 2027-01-31T14:00:00+01:00, or 2h for that long ago")
}

func (i *instant) String() string {
	if time.Time(*i).IsZero() {
		return ""
	}
	return time.Time(*i).Format(time.RFC3339)
}

func (*instant) Type() string { return "time" }

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// name is a flag that must not be blank: an unset shell variable would match every event.
type name string

func (n *name) Set(text string) error {
	if blank(text) {
		return errors.New("it is empty")
	}
	*n = name(text)
	return nil
}

func (n *name) String() string { return string(*n) }

func (*name) Type() string { return "string" }
