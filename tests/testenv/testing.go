package testenv

import (
	"database/sql"
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// need returns an environment variable that make test sets. Without it the test is skipped, or fails in CI.
func need(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		if os.Getenv("CI") == "true" && os.Getenv(StartVariable) != "" {
			tb.Fatalf("%s is not set", variable)
		}
		tb.Skipf("%s is not set: run make test", variable)
	}
	return value
}

// URL returns the address of the shared server of a kind.
func URL(tb testing.TB, kind Kind) string {
	tb.Helper()
	if kind == SQLite {
		return ""
	}
	return need(tb, kind.Variable())
}

// SecureURL returns the [Server.SecureURL] of the shared broker, or of a private one if that was not started by make.
func SecureURL(tb testing.TB, kind Kind) string {
	tb.Helper()
	if url := os.Getenv(kind.SecureVariable()); url != "" {
		return url
	}
	return Private(tb, kind).SecureURL
}

// Private starts a server for one test, which may kill it.
func Private(tb testing.TB, kind Kind) *Server {
	tb.Helper()
	need(tb, StartVariable)
	server, err := Start(tb.Context(), kind, os.Getenv(Postgres.Variable()))
	require.NoError(tb, err)
	tb.Cleanup(server.Stop)
	return server
}

// NewDatabase makes an empty database on the shared server, for the length of a test.
func NewDatabase(tb testing.TB, kind Kind) Database {
	tb.Helper()
	database, drop, err := CreateDatabase(tb.Context(), kind, URL(tb, kind))
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, drop()) })
	return database
}

// EachDatabase runs test on an empty database of every kind, side by side.
func EachDatabase(t *testing.T, test func(*testing.T, Database)) {
	t.Helper()
	for _, kind := range Databases {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, NewDatabase(t, kind))
		})
	}
}

// Open returns a pool that closes with the test.
func (d Database) Open(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := d.Source().Open()
	require.NoError(tb, err)
	closeWithTest(tb, db)
	return db
}

// Gorm returns a silent GORM handle that closes with the test.
func (d Database) Gorm(tb testing.TB, config gorm.Config) *gorm.DB {
	tb.Helper()
	if config.Logger == nil {
		config.Logger = logger.Discard
	}
	db, err := gorm.Open(d.Dialector(), &config)
	require.NoError(tb, err)
	pool, err := db.DB()
	require.NoError(tb, err)
	closeWithTest(tb, pool)
	return db
}

func closeWithTest(tb testing.TB, db *sql.DB) {
	db.SetMaxIdleConns(16)
	tb.Cleanup(func() { _ = db.Close() })
}

// BehindPgBouncer returns the shared Postgres as a private PgBouncer serves it, and an empty schema there.
func BehindPgBouncer(tb testing.TB) (database Database, schema string) {
	tb.Helper()
	direct, err := url.Parse(NewDatabase(tb, Postgres).URL)
	require.NoError(tb, err)
	return Database{Postgres, Private(tb, PgBouncer).URL}, direct.Query().Get("search_path")
}
