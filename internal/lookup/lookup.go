// Package lookup finds events for a person: by a typed text, or as the story of one aggregate.
// The dashboard and the command share it.
package lookup

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// queriesAtOnce leaves most of a pool to the application.
const queriesAtOnce = 4

// Source is the outbox or a consumer group.
type Source struct {
	display.Scope
	Admin outbox.Admin
}

// Sources returns the outbox and then, if admin has [outbox.Groups], each consumer group.
func Sources(ctx context.Context, admin outbox.Admin) ([]Source, error) {
	sources := []Source{{Admin: admin}}
	groups, ok := admin.(outbox.Groups)
	if !ok {
		return sources, nil
	}
	names, err := groups.Groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		group, err := groups.Group(ctx, name)
		if errors.Is(err, outbox.ErrNoGroup) { // It was removed just now.
			continue
		}
		if err != nil {
			return nil, err
		}
		sources = append(sources, Source{display.Scope{Group: name}, group})
	}
	return sources, nil
}

// Limits bound a lookup.
type Limits struct {
	// Events is the most that are read for each state of each source. It must be at least 1.
	Events int
	// Until is when to stop looking further. Queries that have begun still end. With zero, a lookup goes through all events.
	Until time.Time
}

func (l Limits) expired() bool { return !l.Until.IsZero() && time.Now().After(l.Until) }

// list follows a list's pages until it has enough events, or no time. It reads at least one.
func (l Limits) list(ctx context.Context, admin outbox.Admin, filter outbox.Filter, cursor int64) (found outbox.Page, _ error) {
	for {
		page, err := admin.List(ctx, filter, cursor, l.Events-len(found.Entries))
		if err != nil {
			return found, err
		}
		found = outbox.Page{Entries: append(found.Entries, page.Entries...), Next: page.Next}
		if page.Next == 0 || len(found.Entries) >= l.Events || l.expired() {
			return found, nil
		}
		cursor = page.Next
	}
}

// inParallel starts work for 0 to n-1 in that order, and stops at the first error.
func inParallel(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	slots := make(chan struct{}, queriesAtOnce)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if err := work(ctx, i); err != nil {
				fail(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
