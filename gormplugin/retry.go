package gormplugin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
)

// attempt is the last write that carried an entry. The zero value means that none has.
type attempt struct {
	write  signature
	byHook bool    // a hook recorded the entry, and will record it again
	ledger *ledger // the transaction that holds it, while it is staged
	active bool    // that write is still running its hooks
}

func attemptOf(e *entry) attempt {
	a, _ := e.Attempt.(attempt)
	return a
}

// inDoubt reports an entry of the caller's own transaction, which may have committed.
func (a attempt) inDoubt() bool { return a.ledger != nil && a.ledger.foreign }

// signature tells whether a write repeats an earlier one. A partial update's lists its values.
type signature string

const (
	wholeRow signature = "whole row"
	deletion signature = "deletion"
	// reloaded marks entries whose entity a raw query may have overwritten. No write repeats them.
	reloaded signature = "reloaded"
)

// repeats reports whether this write stores all that the earlier one would have.
func (s signature) repeats(earlier signature) bool {
	return s == earlier || s == wholeRow && earlier != deletion && earlier != reloaded
}

func signatureOf(stmt *gorm.Statement, op operation) signature {
	dest := indirect(reflect.ValueOf(stmt.Dest))
	switch {
	case op == deleting:
		return deletion
	case op == creating, dest.Kind() == reflect.Struct && slices.Contains(stmt.Selects, "*"):
		return wholeRow
	}
	values := map[string]any{}
	if dest.Kind() == reflect.Map {
		given, _ := dest.Interface().(map[string]any)
		for name, value := range given {
			if field := stmt.Schema.LookUpField(name); field != nil {
				name = field.Name
			}
			values[name] = value
		}
	} else if dest.Kind() == reflect.Struct {
		for _, field := range stmt.Schema.Fields {
			if field.DBName == "" || field.AutoUpdateTime != 0 {
				continue
			}
			if found, ok := dest.Type().FieldByName(field.BindNames[0]); ok {
				if value, err := dest.FieldByIndexErr(found.Index); err == nil && value.CanInterface() && !value.IsZero() {
					values[field.BindNames[0]] = value.Interface()
				}
			}
		}
	}
	var text strings.Builder
	fmt.Fprint(&text, stmt.Selects, stmt.Omits)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(name)
		switch values[name].(type) {
		case time.Time, *time.Time, *gorm.DB: // A retry reads the clock again.
		default:
			_ = json.NewEncoder(&text).Encode(values[name]) // What cannot be encoded counts by its name alone.
		}
	}
	return signature(text.String())
}

const reloadOrClear = "reload it, or call its ClearEvents, before you write it again"

// checkRetry refuses a write that would store undone events as doubles or as phantoms.
func (c *call) checkRetry(e *entity, entries []*entry) error {
	undone := ""
	for _, recorded := range entries {
		if recorded.Err != nil {
			return recorded.Err
		}
		a, name := attemptOf(recorded), recorded.Message.EventType
		switch {
		case a.ledger != nil && !a.inDoubt() && !a.ledger.abandoned():
			return fmt.Errorf("%w: the %s's event %q is part of another transaction, which is still open", ErrStaleEvents, e.schema.Name, name)
		case a.byHook, a.inDoubt(), recorded.Order > c.outerMark:
		case a.write == reloaded:
			return fmt.Errorf("%w: a raw query read into the %s after %q was recorded; %s", ErrStaleEvents, e.schema.Name, name, reloadOrClear)
		case a.write == "" && undone != "":
			return fmt.Errorf("%w: the %s recorded %q after the write of %q was undone; %s", ErrStaleEvents, e.schema.Name, name, undone, reloadOrClear)
		case a.write != "" && !c.signature().repeats(a.write):
			return fmt.Errorf("%w: the write of the %s's %q was undone, and this is a different write; %s", ErrStaleEvents, e.schema.Name, name, reloadOrClear)
		case a.write != "":
			undone = name
		}
	}
	return nil
}

// dropSuperseded removes the entries of hooks and of the caller's own transactions that
// were recorded anew, or whose write is not repeated.
func (c *call) dropSuperseded(entries []*entry) []*entry {
	isOld := func(e *entry) bool { a := attemptOf(e); return a.byHook || a.inDoubt() }
	if !slices.ContainsFunc(entries, isOld) {
		return entries
	}
	fresh := map[string][]*entry{}
	for _, e := range entries {
		if attemptOf(e).write == "" {
			fresh[e.Message.EventType] = append(fresh[e.Message.EventType], e)
		}
	}
	hasFresh := len(fresh) > 0
	return slices.DeleteFunc(entries, func(old *entry) bool {
		a, name := attemptOf(old), old.Message.EventType
		again := fresh[name]
		if a.byHook && !a.inDoubt() { // Only a hook repeats a hook.
			for len(again) > 0 && again[0].Order <= c.outerMark {
				again = again[1:]
			}
		}
		switch {
		case !isOld(old):
			return false
		case len(again) > 0:
			if fresh[name] = again[1:]; !a.inDoubt() && bytes.Equal(again[0].Message.Payload, old.Message.Payload) {
				again[0].Message.ID = old.Message.ID
			}
		case c.signature().repeats(a.write):
			return false
		case a.inDoubt() && !hasFresh:
			return true // It stays on the entity, for a write that does repeat it.
		}
		old.Finish(journal.Dropped)
		return true
	})
}
