// Package cli is the gormbox command, with a file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// The exit codes besides zero.
const (
	exitFailure   = 1
	exitUsage     = 2
	exitUnhealthy = 3
	exitNotFound  = 4
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func usageError(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// Run executes a command line, given without the program's name, and returns the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	defer a.close()
	root := a.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "gormbox:", display.Block(redact(err.Error())))
	var exit exitError
	hasCode := errors.As(err, &exit)
	switch {
	case hasCode:
		return exit.code
	case !a.started, errors.Is(err, outbox.ErrInvalidFilter):
		return exitUsage
	case errors.Is(err, outbox.ErrNotFound), errors.Is(err, outbox.ErrNoGroup):
		return exitNotFound
	}
	return exitFailure
}

// passwords finds them in an address that was given in the wrong place, which an error would quote.
var passwords = regexp.MustCompile(`(://[^\s:/]*:|[\s"'][^\s:/"']+:)[^\s/]\S*@|(://[^\s:/]*:)\S*@|(?i)(password\s*=\s*)(?:'[^']*'|[^\s&]+)`)

func redact(text string) string { return passwords.ReplaceAllString(text, "$1$2$3…") }
