package display

import (
	"fmt"

	"github.com/gormbox/gormbox/outbox"
)

// Scope says whose events are shown, and has the words that differ. The zero value is the outbox.
type Scope struct {
	// Group is a consumer group's name.
	Group string
}

// Handled is what a group calls [outbox.Delivered].
const Handled = "handled"

// State returns a state's name.
func (s Scope) State(state outbox.State) string {
	if s.Group != "" && state == outbox.Delivered {
		return Handled
	}
	return string(state)
}

// Worker is what owns partitions.
func (s Scope) Worker() string {
	if s.Group != "" {
		return "consumer"
	}
	return "forwarder"
}

// Events names so many events of a state, without the number.
func (s Scope) Events(n int64, state outbox.State) string {
	text := s.State(state) + " events"
	if n == 1 {
		text = s.State(state) + " event"
	}
	if s.Group != "" {
		text += " of the group " + s.Group
	}
	return text
}

// TroubledGroups gives a sentence about the groups whose health is critical, or "" if there are none.
func TroubledGroups(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("The consumer group %s needs attention.", names[0])
	}
	return fmt.Sprintf("%d consumer groups need attention.", len(names))
}
