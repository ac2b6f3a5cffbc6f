package outboxtest

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

func recorded(name string) *outbox.Recorder {
	entity := &outbox.Recorder{}
	entity.Record(outbox.Raw{Name: name, Payload: []byte("secret")})
	return entity
}

// failures is a test that keeps its errors.
type failures struct {
	testing.TB
	cleanUp func()
	errors  []string
}

func (f *failures) Cleanup(cleanUp func()) { f.cleanUp = cleanUp }

func (f *failures) Errorf(format string, args ...any) {
	f.errors = append(f.errors, fmt.Sprintf(format, args...))
}

// farAway runs work on a goroutine that the caller has not started itself.
func farAway(work func()) {
	var done sync.WaitGroup
	done.Go(func() { done.Go(work) })
	done.Wait()
}

func TestFailOnLostEvents(t *testing.T) {
	test := &failures{TB: t}
	FailOnLostEvents(test)
	kept := recorded("lost, and still reachable")
	farAway(func() { recorded("lost in a server") })
	var inUse *outbox.Recorder
	farAway(func() { inUse = recorded("another test's") })
	recorded("cleared").ClearEvents()
	Pending(t, recorded("inspected"))
	journal.Unstored(recorded("failed"), nil)[0].LeftBehind(errors.ErrUnsupported)
	journal.Unstored(recorded("lost by a write that matched no row"), nil)[0].LeftBehind(nil)
	test.cleanUp()
	runtime.KeepAlive(kept)
	inUse.ClearEvents()

	all := strings.Join(test.errors, "\n")
	if len(test.errors) != 3 || strings.Count(all, `"lost`) != 3 || strings.Count(all, "lost_test.go:") != 3 {
		t.Fatal(all)
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestCollectedEventsAreCountedAndEachPlaceWarnsOnce(t *testing.T) {
	lines := make(logLines, 100)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, nil)))
	before := journal.Lost()
	for range 20 {
		new(outbox.Recorder).Record(outbox.Raw{Name: "forgotten", Payload: []byte("secret")})
		stored := &outbox.Recorder{}
		stored.Record(outbox.Raw{Name: "stored"})
		journal.Unstored(stored, nil)[0].Commit()
	}
	var log string
	for deadline := time.Now().Add(time.Minute); journal.Lost()-before < 20 || !strings.Contains(log, "forgotten"); {
		if time.Now().After(deadline) {
			t.Fatalf("%d events were counted, and the log has: %s", journal.Lost()-before, log)
		}
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
		for len(lines) > 0 {
			log += <-lines
		}
	}
	if strings.Count(log, "event_type=forgotten") != 1 || !strings.Contains(log, "lost_test.go:") || strings.Contains(log, "secret") || strings.Contains(log, "=stored") {
		t.Fatal(log)
	}
}
