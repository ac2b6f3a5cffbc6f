package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/display"
)

// duration is a flag that also takes days, weeks and the units' names.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := display.ParseDuration(text)
	*d = duration(parsed)
	return err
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

func (i *instant) Set(text string) error {
	parsed, err := display.ParseTime(text)
	*i = instant(parsed)
	return err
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
