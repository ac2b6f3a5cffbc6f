package inbox

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"runtime"
	"strings"
)

// recovering turns a panic into an error.
func recovering(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked at %s: %v", placeOfPanic(), value)
		}
	}()
	return work()
}

// placeOfPanic is called by a deferred function. It returns the innermost place below that which is not the runtime's.
func placeOfPanic() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}

// sqlStateOf returns the code of an error from Postgres.
func sqlStateOf(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// isConnectionError reports a commit that failed because the database went away.
func isConnectionError(err error) bool {
	state := sqlStateOf(err)
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(net.Error)) ||
		strings.HasPrefix(state, "08") || strings.HasPrefix(state, "57P") || strings.HasSuffix(err.Error(), "invalid connection")
}

// isConflict reports a deadlock, a serialization failure or SQLite's busy database: they come of running side by side.
func isConflict(database string, err error) bool {
	switch database {
	case "postgres":
		return strings.HasPrefix(sqlStateOf(err), "40")
	case "mysql":
		return strings.Contains(err.Error(), "Error 1213")
	}
	return strings.Contains(err.Error(), "database is locked")
}
