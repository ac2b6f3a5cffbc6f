package storeaccess

import (
	"context"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// Group is the store of one consumer group: an outbox that messages from elsewhere are put into.
type Group interface {
	relay.Store
	outbox.Admin
	// Join makes the group's partitions, unless it has them.
	Join(ctx context.Context) error
	// Receive commits messages of one topic in order, but for those whose IDs it remembers. They must fit their columns.
	Receive(ctx context.Context, messages []outbox.Message, remember time.Duration) error
	// Backlog counts, up to a limit or somewhat past it, a topic's events that wait for a handler. It leaves out those that have
	// failed and, unless the topic has events set aside, those behind them: a key that fails must not stop the reading of others.
	Backlog(ctx context.Context, topic string, limit int) (int, error)
	// MarkHandled records in tx, or at once if that is nil, that a message is handled, and reports whether it was not before.
	// While another transaction has made the same mark, it waits briefly for the outcome, and then fails.
	MarkHandled(ctx context.Context, tx Executor, mark HandledMark) (first bool, err error)
	// IsHandled reports whether tx, or the pool if that is nil, sees such a mark.
	IsHandled(ctx context.Context, tx Executor, mark HandledMark) (bool, error)
	// Forget removes a batch of the IDs, of any group, that need not be remembered any longer. It returns the time until it should again.
	Forget(ctx context.Context) (pause time.Duration, err error)
	// Announce makes the group one of a topic's [Internals.Subscribers] in this process, and Subscribe in all.
	Announce(topic string, remember time.Duration)
	Subscribe(ctx context.Context, topic string, remember time.Duration) error
}

// HandledMark names a message for [Group.MarkHandled].
type HandledMark struct {
	Topic, ID  string
	OccurredAt time.Time
	Remember   time.Duration
	// IdleLimit is how long the transaction may be silent, so that a frozen process loses its locks. Only Postgres enforces it.
	IdleLimit time.Duration
}
