package inbox

import (
	"errors"
	"reflect"
	"runtime"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// ErrMiddlewareOrder reports a middleware that hides a handler's failure from [Inbox.Middleware].
var ErrMiddlewareOrder = errors.New("inbox: Retry, PoisonQueue or IgnoreErrors runs inside Inbox.Middleware, so a failed attempt's writes would commit; " +
	"add Inbox.Middleware after it, and to the handler if that middleware is the handler's")

// poisonReasonKey is the metadata that Watermill's poison queue sets on a message that it takes.
const poisonReasonKey = "reason_poisoned"

// hidesFailures reports whether a source file is that of a Watermill middleware that can turn a failure into a success.
// Watermill has no way to list a handler's middlewares, and inlining changes the names of their functions.
func hidesFailures(file string) bool {
	_, name, _ := strings.Cut(file, "/message/router/middleware/")
	return name == "retry.go" || name == "poison.go" || name == "ignore_errors.go"
}

// startsByHidingFailures reports whether such a middleware is the outermost part of a handler.
func startsByHidingFailures(handler message.HandlerFunc) bool {
	entry := reflect.ValueOf(handler).Pointer()
	function := runtime.FuncForPC(entry)
	if function == nil {
		return false
	}
	file, _ := function.FileLine(entry)
	return hidesFailures(file)
}

// calledWhileHidingFailures reports whether such a middleware is on the stack, between the caller and [Inbox.Process].
func calledWhileHidingFailures() bool {
	callers := make([]uintptr, 64)
	n := runtime.Callers(0, callers)
	for n == len(callers) {
		callers = make([]uintptr, 2*n)
		n = runtime.Callers(0, callers)
	}
	frames := runtime.CallersFrames(callers[:n])
	for {
		frame, more := frames.Next()
		if hidesFailures(frame.File) {
			return true
		}
		if !more || strings.HasSuffix(frame.Function, "/inbox.(*Inbox).Process") {
			return false
		}
	}
}
