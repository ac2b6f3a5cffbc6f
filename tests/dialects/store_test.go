package dialects_test

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/postgres"
	"github.com/gormbox/gormbox/dialects/sqlite"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/storetest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// subject is a real store with both of its sides. The methods of the relay's side are the nearer.
type subject struct {
	relay.Store
	filler
}

type filler struct{ testenv.Outbox }

// conform runs the suite in one database, with a prefix for each test.
func conform(t *testing.T, db *sql.DB, dialect dialects.Dialect, schema string) {
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		store, err := dialects.New(db, dialect, dialects.Config{Prefix: testenv.Name("T") + "_", Schema: schema})
		require.NoError(t, err)
		require.NoError(t, store.Migrate(t.Context()))
		return subject{testenv.Internals(store), filler{testenv.Outbox{Store: store, DB: db}}}
	})
}

func TestConformance(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) { conform(t, d.Open(t), d.Dialect(), "") })
}

func TestConformanceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	bounced, schema := testenv.BehindPgBouncer(t)
	conform(t, bounced.Open(t), bounced.Dialect(), schema)
}

func TestLongConformanceWithOtherMySQLSettings(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.MySQL, testenv.MariaDB} {
		for _, settings := range []string{
			"charset=latin1&parseTime=true&time_zone=%27%2B09%3A00%27",
			"charset=utf8&interpolateParams=true&clientFoundRows=true&sql_mode=%27ANSI%2CTRADITIONAL%27",
		} {
			t.Run(string(kind)+" "+settings, func(t *testing.T) {
				t.Parallel()
				d := testenv.NewDatabase(t, kind)
				d.URL += "?" + settings
				conform(t, d.Open(t), d.Dialect(), "")
			})
		}
	}
}

func TestNewNamesTheInvalidField(t *testing.T) {
	for want, config := range map[string]dialects.Config{
		"Prefix":     {Prefix: "a; DROP"},
		"Schema":     {Schema: "a?"},
		"Limits.Key": {Limits: outbox.Limits{Key: 513}},
	} {
		_, err := dialects.New(nil, postgres.Dialect(), config)
		require.ErrorContains(t, err, want)
	}
	_, err := dialects.New(nil, sqlite.Dialect(), dialects.Config{Schema: "tenant"})
	require.ErrorContains(t, err, "set a Prefix")
}
