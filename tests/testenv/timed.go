package testenv

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Timed reports that the tests have the machine to themselves, as under make test-timed.
// Only then may they check what a busy machine can miss.
func Timed() bool { return os.Getenv("GORMBOX_TEST_TIMED") != "" }

// Within logs how long something took since start. Under [Timed] that must be less than limit.
func Within(tb testing.TB, limit time.Duration, start time.Time, what string) {
	tb.Helper()
	took := time.Since(start)
	tb.Logf("%s took %v", what, took.Round(time.Millisecond))
	if Timed() {
		assert.Less(tb, took, limit, what)
	}
}
