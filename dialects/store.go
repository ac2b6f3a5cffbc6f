// Package dialects is the outbox's SQL store, written once over database/sql.
// Its subpackages hold what differs between Postgres, MySQL and SQLite.
//
// GORM applications get their store from gormplugin.Store. Others call [New].
package dialects

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// Dialect is the SQL of one kind of database. The subpackages provide them.
type Dialect = *sqldialect.Dialect

// Config says where events are stored and what they get on the way. The zero value is ready for use.
type Config struct {
	// Prefix starts the name of every table. It defaults to "outbox_".
	Prefix string
	// Schema holds the tables (on MySQL it is a database). It must exist.
	// By default it is the one in which the pool first finds them, whatever a connection is switched to later.
	Schema string
	// Limits bounds the size of an event.
	Limits outbox.Limits
	// Key maps every key that is not zero, before the topic is taken from it. Use it to put a tenant from
	// the write's context into the ID, or to give the shards or the former names of a table one type.
	Key func(context.Context, outbox.Key) outbox.Key
	// Topic chooses the topic of an event that names none, as [outbox.TopicByEventName] does.
	// By default, or if it returns "", the topic is the aggregate type.
	Topic func(*outbox.Message) string
	// Metadata adds entries from the write's context, such as a tenant. An event's own entries win.
	Metadata func(context.Context) map[string]string
	// CDC deletes each event in the transaction that inserts it, for Debezium to read from the database's log.
	// No forwarder ever sees such an event, and one with a delay is refused.
	CDC bool
}

// Store keeps an outbox in a SQL database. It is an [outbox.Store], and safe for concurrent use.
type Store struct {
	handle
	internal *internals
	db       *sql.DB
	dialect  Dialect
	config   Config
	*shared
	// group is empty for the outbox. Otherwise the store is that consumer group's, on the tables that all groups share.
	group string
	// busyUntil, in Unix nanoseconds, is how long reads count as large.
	busyUntil atomic.Int64
}

// shared is what the stores of one outbox have in common, whatever their pools and groups.
type shared struct {
	tables    *tables
	wakeUps   wakeUps
	announced announcements
}

type handle = storeaccess.Handle

// internals has the methods that the relay and the plugin call, and that applications do not see.
type internals struct {
	*Store
	watermark    watermark
	reconnecting sync.Mutex
}

var (
	_ outbox.Store = (*Store)(nil)

	validPrefix = regexp.MustCompile(`^[A-Za-z_]\w{0,31}$`)
)

// New returns a store on db. It runs no SQL: see [Store.Migrate].
func New(db *sql.DB, dialect Dialect, config Config) (*Store, error) {
	config.Prefix = cmp.Or(config.Prefix, "outbox_")
	switch {
	case dialect == nil:
		return nil, errors.New("outbox: a store needs a dialect")
	case !validPrefix.MatchString(config.Prefix):
		return nil, fmt.Errorf("outbox: Prefix %q must be up to 32 letters, digits and underscores, and not start with a digit", config.Prefix)
	case strings.ContainsAny(config.Schema, notInSchema):
		return nil, fmt.Errorf("outbox: Schema %q must not hold ?, {, }, $ or NUL", config.Schema)
	case config.Schema != "" && dialect.Locate == nil:
		return nil, fmt.Errorf("outbox: %s has no schemas; set a Prefix instead of a Schema", dialect.Name)
	case config.CDC && !dialect.HasLog:
		return nil, fmt.Errorf("outbox: %s has no log for Debezium to read; unset CDC and run a forwarder", dialect.Name)
	}
	if err := validateLimits(config.Limits); err != nil {
		return nil, err
	}
	return newStore(db, dialect, config, &shared{tables: newTables(dialect, config), wakeUps: wakeUps{process: rand.Text()}}), nil
}

func newStore(db *sql.DB, dialect Dialect, config Config, common *shared) *Store {
	s := &Store{db: db, dialect: dialect, config: config, shared: common}
	s.internal = &internals{Store: s}
	s.handle = storeaccess.NewHandle(s.internal)
	return s
}

// WithPool returns the same outbox on another pool of the same database, so that a forwarder
// need not share the application's connections. Commits still wake it.
func (s *Store) WithPool(db *sql.DB) *Store {
	return newStore(db, s.dialect, s.config, s.shared)
}
