package dashboard

import (
	"context"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// A handler's error can quote the payload that it worked on, so the two are hidden together.

const hiddenError = "The error is hidden, as it can quote a payload. The gormbox command shows it."

// hidingErrors spares only a store's outbox, whose errors are those of publishers. Any other admin may wrap a group.
func hidingErrors(admin outbox.Admin) outbox.Admin {
	if store, isStore := admin.(storeWithGroups); isStore {
		return hidingStore{store}
	}
	return hidingGroup{admin}
}

// storeWithGroups is an outbox that also has consumer groups.
type storeWithGroups interface {
	outbox.Admin
	outbox.Groups
}

// hidingStore hides the errors of all its groups.
type hidingStore struct{ storeWithGroups }

func (s hidingStore) Group(ctx context.Context, name string) (outbox.Admin, error) {
	group, err := s.storeWithGroups.Group(ctx, name)
	return hidingGroup{group}, err
}

// hidingGroup overrides each method that returns an event's error.
type hidingGroup struct{ outbox.Admin }

func (g hidingGroup) Status(ctx context.Context) (outbox.Status, error) {
	status, err := g.Admin.Status(ctx)
	for i := range status.Topics {
		hide(&status.Topics[i].LastError)
	}
	return status, err
}

func (g hidingGroup) List(ctx context.Context, filter outbox.Filter, cursor int64, limit int) (outbox.Page, error) {
	found, err := g.Admin.List(ctx, filter, cursor, limit)
	for i := range found.Entries {
		hide(&found.Entries[i].LastError)
	}
	return found, err
}

func (g hidingGroup) Show(ctx context.Context, filter outbox.Filter) (outbox.Entry, error) {
	entry, err := g.Admin.Show(ctx, filter)
	hide(&entry.LastError)
	return entry, err
}

// Causes gives each pattern's digest, which a filter takes in its place.
func (g hidingGroup) Causes(ctx context.Context) ([]outbox.Cause, error) {
	causes, err := g.Admin.Causes(ctx)
	for i := range causes {
		hide(&causes[i].Example)
		causes[i].Pattern = textcheck.Digest(causes[i].Pattern)
	}
	return causes, err
}

func hide(lastError *string) {
	if *lastError != "" {
		*lastError = hiddenError
	}
}
