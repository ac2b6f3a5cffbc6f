package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/textcheck"
)

var (
	// ErrNoID reports a message that cannot be told from another.
	ErrNoID = errors.New("inbox: the message has no UUID")

	errNoHandlerName = errors.New("inbox: the handler has no name; add it to a router, or use Inbox.Process")
	errReturned      = errors.New("inbox: the handler returned messages, which a crash after the commit would lose; store them with gormplugin.Emit")
	errNoTransaction = errors.New("inbox: the context is not that of a handler behind Inbox.Middleware")
)

// Config tunes an [Inbox]. The zero value is ready for use.
type Config struct {
	// Table defaults to "outbox_inbox", which the outbox's migration makes. It can name a schema, as "schema.table".
	// Without one, the inbox stays in the schema where it first finds the table.
	Table string
	// Retention is how long a message is remembered. It defaults to 30 days.
	Retention time.Duration
}

// Inbox remembers the messages that each handler has processed. It is safe for concurrent use.
type Inbox struct {
	db        *gorm.DB
	table     table
	retention time.Duration
	processed atomic.Uint64
}

// New returns an inbox in db's database.
func New(db *gorm.DB, config Config) (*Inbox, error) {
	if db == nil || config.Retention < 0 {
		return nil, errors.New("inbox: it needs a database, and a Retention that is not negative")
	}
	in := &Inbox{db: db, table: table{name: cmp.Or(config.Table, "outbox_inbox")}, retention: cmp.Or(config.Retention, defaultMemory)}
	if in.table.searched(db) {
		ctx, cancel := context.WithTimeout(context.Background(), locateTimeout)
		defer cancel()
		// A transaction goes to the primary. If the table cannot be found yet, the first message looks again.
		_ = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			_, err := in.table.locate(tx)
			return err
		})
	}
	return in, nil
}

// defaultMemory is how long a message's ID is remembered.
const defaultMemory = 30 * 24 * time.Hour

// locateTimeout bounds how long New looks for the table.
const locateTimeout = 2 * time.Second

type deliveryKey struct{}

// delivery is what the middleware puts in a message's context.
type delivery struct {
	tx         *gorm.DB
	misordered *atomic.Bool // shared by a handler's deliveries
}

// Tx returns the transaction that a handler must write in, from its message's context.
// Without one it returns a handle on which everything fails.
func (in *Inbox) Tx(ctx context.Context) *gorm.DB {
	d, ok := ctx.Value(deliveryKey{}).(delivery)
	if !ok {
		return in.failing(ctx, errNoTransaction)
	}
	if calledWhileHidingFailures() {
		d.misordered.Store(true)
		return in.failing(ctx, ErrMiddlewareOrder)
	}
	return d.tx.WithContext(ctx)
}

func (in *Inbox) failing(ctx context.Context, err error) *gorm.DB {
	db := in.db.WithContext(ctx)
	_ = db.AddError(err)
	return db
}

// Middleware is a [message.HandlerMiddleware]. Add it last, so that each retry gets a transaction of its own.
// With Watermill's Retry, PoisonQueue or IgnoreErrors inside it, messages fail with [ErrMiddlewareOrder].
// Messages are remembered under the handler's name: a renamed handler starts afresh.
func (in *Inbox) Middleware(next message.HandlerFunc) message.HandlerFunc {
	// Once the order is known to be wrong, nothing inside runs again: a poison queue would get a copy of each redelivery.
	var misordered atomic.Bool
	misordered.Store(startsByHidingFailures(next))
	return func(msg *message.Message) ([]*message.Message, error) {
		if misordered.Load() {
			return nil, ErrMiddlewareOrder
		}
		ctx := msg.Context()
		defer msg.SetContext(ctx)
		return nil, in.Process(ctx, message.HandlerNameFromCtx(ctx), msg.UUID, func(tx *gorm.DB) error {
			msg.SetContext(context.WithValue(ctx, deliveryKey{}, delivery{tx, &misordered}))
			reasonBefore := msg.Metadata[poisonReasonKey]
			produced, err := next(msg)
			if reason := msg.Metadata[poisonReasonKey]; err == nil && reason != "" && reason != reasonBefore {
				misordered.Store(true)
			}
			switch {
			case misordered.Load():
				return ErrMiddlewareOrder
			case err == nil && len(produced) > 0:
				return errReturned
			}
			return err
		})
	}
}

// Process runs work in a transaction, unless one for the same handler and message has committed.
// While another is open, it waits for the outcome.
func (in *Inbox) Process(ctx context.Context, handler, messageID string, work func(tx *gorm.DB) error) error {
	switch {
	case strings.TrimSpace(messageID) == "":
		return ErrNoID
	case handler == "":
		return errNoHandlerName
	}
	insert := "INSERT INTO ? (handler, message_id, processed_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
	if in.db.Name() == "mysql" {
		insert = "INSERT IGNORE INTO ? (handler, message_id, processed_at) VALUES (?, ?, ?)"
	}
	err := in.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		table, err := in.table.locate(tx)
		if err != nil {
			return err
		}
		recorded := tx.Exec(insert, table, textcheck.Fit(handler, longestName), textcheck.Fit(messageID, longestName), time.Now().UnixMicro())
		if recorded.Error != nil {
			return fmt.Errorf("inbox: record the message: %w", recorded.Error)
		}
		if recorded.RowsAffected == 0 {
			return nil
		}
		return work(tx)
	})
	if err == nil && in.processed.Add(1)%cleanEvery == 1 {
		if err := in.clean(ctx); err != nil {
			in.db.Logger.Warn(ctx, "inbox: cannot remove old entries; will retry: %v", err)
		}
	}
	return err
}

const longestName = 255

// Clean-up removes up to ten entries for each new one, so it keeps up at any rate.
const cleanEvery, cleanBatch = 100, 1000

func (in *Inbox) clean(ctx context.Context) error {
	db := in.db.WithContext(ctx)
	table, err := in.table.locate(db)
	if err != nil {
		return err
	}
	var newest *int64
	err = db.Raw("SELECT MAX(processed_at) FROM (SELECT processed_at FROM ? WHERE processed_at < ? ORDER BY processed_at LIMIT ?) expired",
		table, time.Now().Add(-in.retention).UnixMicro(), cleanBatch).Scan(&newest).Error
	if err != nil || newest == nil {
		return err
	}
	return db.Exec("DELETE FROM ? WHERE processed_at <= ?", table, *newest).Error
}
