package gormplugin

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gormbox/gormbox/internal/journal"
)

// retryRules decides what a write does with the events that earlier writes left on an entity.
//
//  1. An event in another open transaction fails the write.
//  2. An undone event is stored only by a write that repeats its own. Any other write fails, as it would store a phantom.
//  3. An event that the application recorded after an undone one fails the write, as the command may have run twice.
//  4. Rules 2 and 3 spare the events of hooks, which record again by themselves, and those in doubt, which may have been
//     committed. Such a replaceable event gives way to its repetition: a hook's event of the same name, or for one in
//     doubt an equal event. Otherwise it is stored only by a repeat of its write.
//  5. Any other write fails on an event in doubt that no hook recorded, as it may or may not write that event's change.
type retryRules struct {
	statement statement
	// hooksSince is the journal's clock when the outermost GORM call began. Later entries count as recorded by hooks.
	hooksSince uint64

	// table is the one that the entity is written to, if that is known.
	table string

	write journal.Signature // of the statement; read it through signature
}

// signature is computed on first use, as a write without events needs none.
func (r *retryRules) signature() journal.Signature {
	if r.write == "" {
		r.write = signatureOf(r.statement)
	}
	return r.write
}

func (r *retryRules) repeatsWriteOf(event *entry) bool {
	earlier := event.Attempt()
	otherTable := r.table != "" && earlier.Table != "" && r.table != earlier.Table
	return !otherTable && r.signature().Repeats(earlier.Write)
}

func (r *retryRules) recordedByHookNow(event *entry) bool { return event.Order > r.hooksSince }

// attemptAt describes this write, for an event to remember.
func (r *retryRules) attemptAt(event *entry) journal.Attempt {
	return journal.Attempt{Write: r.signature(), Table: r.table, ByHook: event.Attempt().ByHook || r.recordedByHookNow(event)}
}

// replaceable reports an event that falls under rule 4.
func replaceable(event *entry) bool { return event.Attempt().ByHook || event.InDoubt() }

const reloadOrClear = "reload it, or call its ClearEvents, before you write it again"

// check applies rules 1 to 3 and 5 to one entity's events, and reports any that could not be encoded.
// model names the entity in errors.
func (r *retryRules) check(model string, events []*entry) error {
	undone := "" // the name of the latest undone event
	for _, event := range events {
		name := event.Message.EventType
		switch {
		case event.Err != nil:
			return event.Err
		case event.InOpenTransaction():
			return fmt.Errorf("%w: the %s's event %q is part of another transaction, which is still open", ErrStaleEvents, model, name)
		case replaceable(event), r.recordedByHookNow(event):
			continue
		case event.State() == journal.Recorded:
			if undone != "" {
				return fmt.Errorf("%w: the %s recorded %q after the write of %q was undone; %s", ErrStaleEvents, model, name, undone, reloadOrClear)
			}
		case event.Attempt().Write == journal.Overwritten:
			return fmt.Errorf("%w: a raw query read into the %s after %q was recorded; %s", ErrStaleEvents, model, name, reloadOrClear)
		case !r.repeatsWriteOf(event):
			return fmt.Errorf("%w: the write of the %s's %q was undone, and this is a different write; %s", ErrStaleEvents, model, name, reloadOrClear)
		default:
			undone = name
		}
	}
	if event := r.unsettled(events); event != nil {
		return fmt.Errorf("%w: the %s's %q went into a *sql.Tx whose end cannot be seen, and this is a different write; "+
			"call its ClearEvents after a commit, and reload it after a rollback",
			ErrStaleEvents, model, event.Message.EventType)
	}
	return nil
}

// unsettled returns the first event that falls under rule 5, or nil.
func (r *retryRules) unsettled(events []*entry) *entry {
	if !slices.ContainsFunc(events, (*entry).InDoubt) {
		return nil
	}
	newByName := groupNew(events)
	for _, event := range events {
		if event.InDoubt() && !event.Attempt().ByHook && r.takeSuccessor(event, newByName) == nil && !r.repeatsWriteOf(event) {
			return event
		}
	}
	return nil
}

// groupNew returns the events that have had no write yet, by name.
func groupNew(events []*entry) map[string][]*entry {
	byName := map[string][]*entry{}
	for _, event := range events {
		if event.State() == journal.Recorded {
			name := event.Message.EventType
			byName[name] = append(byName[name], event)
		}
	}
	return byName
}

// dropSuperseded applies rule 4 to one entity's events, and returns those that this write stores. It reuses the slice.
func (r *retryRules) dropSuperseded(events []*entry) []*entry {
	if !slices.ContainsFunc(events, replaceable) {
		return events
	}
	newByName := groupNew(events)
	kept := events[:0]
	for _, event := range events {
		if !replaceable(event) {
			kept = append(kept, event)
			continue
		}
		successor := r.takeSuccessor(event, newByName)
		switch {
		case successor != nil:
			// The same event keeps its ID across retries. One in doubt may be in the outbox under that ID already.
			if !event.InDoubt() && bytes.Equal(successor.Message.Payload, event.Message.Payload) {
				successor.Message.ID = event.Message.ID
			}
			event.Drop()
		case r.repeatsWriteOf(event):
			kept = append(kept, event)
		case event.InDoubt() && !event.Attempt().ByHook:
			// It stays on the entity, for a write that does repeat its own.
		default:
			event.Drop()
		}
	}
	return kept
}

// takeSuccessor takes from newByName the first event that can replace old, or returns nil.
func (r *retryRules) takeSuccessor(old *entry, newByName map[string][]*entry) *entry {
	name := old.Message.EventType
	for i, candidate := range newByName[name] {
		hookRepeats := old.Attempt().ByHook && r.recordedByHookNow(candidate)
		// With another payload it is a further event, and the one in doubt may be missing from the outbox.
		commandRepeats := old.InDoubt() && bytes.Equal(old.Message.Payload, candidate.Message.Payload)
		if hookRepeats || commandRepeats {
			newByName[name] = slices.Delete(newByName[name], i, i+1)
			return candidate
		}
	}
	return nil
}
