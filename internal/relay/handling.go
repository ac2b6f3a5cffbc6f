package relay

import (
	"context"
	"time"
)

// Handling makes a relay a consumer: its publisher runs handlers. These hold a connection each, and reach no broker. So:
//
//   - Concurrency bounds all calls, the slow ones too. Events that have failed get half of it, and restricted topics three quarters.
//     From four on, no topic gets all of it.
//   - Only errors that are marked outbox.Unavailable restrict a topic.
//   - A call that times out is its event's own fault.
//   - A relay whose calls fail or hang keeps its share of the partitions.
type Handling struct {
	// Topics counts those that have handlers. One that is alone need leave nothing to another.
	Topics int
	// Join runs once the schema is checked, until it succeeds.
	Join func(context.Context) error
	// Jobs run beside the relay.
	Jobs []Job
}

// Job is a step that is repeated after the pause that it asks for, or after a backoff if it fails.
// An error that is marked outbox.Permanent stops the relay. One that is not the database's must be marked outbox.Unavailable.
type Job struct {
	// Name follows "cannot" in the log.
	Name string
	Step func(context.Context) (time.Duration, error)
}

// role is what a relay is used for. Its handling is nil for a forwarder.
type role struct {
	handling *Handling
	// The log calls the relay by the noun, and says with the verb what it does to an event.
	noun, verb string
}

var forwarding = role{noun: "forwarder", verb: "publish"}

func (r role) runsHandlers() bool { return r.handling != nil }

// hasOneTopic reports that no other topic can be held up.
func (r role) hasOneTopic() bool { return r.runsHandlers() && r.handling.Topics == 1 }
