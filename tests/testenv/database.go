package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/dsn"
)

// Databases lists the kinds that gormbox stores events in.
var Databases = []Kind{Postgres, MySQL, MariaDB, SQLite}

// Database is a database of one test or benchmark. On Postgres it is a schema.
type Database struct {
	Kind Kind
	URL  string
}

// Name returns a unique name for a database, a queue or a topic.
func Name(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// CreateDatabase makes an empty database on the server, and returns it with a function that drops it.
func CreateDatabase(ctx context.Context, kind Kind, serverURL string) (Database, func() error, error) {
	name := Name("gormbox")
	if kind == SQLite {
		dir, err := os.MkdirTemp("", name)
		return Database{kind, "sqlite:" + filepath.Join(dir, "test.db?_pragma=journal_mode(WAL)")}, func() error { return os.RemoveAll(dir) }, err
	}
	address, err := url.Parse(serverURL)
	if err != nil {
		return Database{}, nil, err
	}
	drop := "DROP SCHEMA " + name
	if kind == Postgres {
		query := address.Query()
		query.Set("search_path", name)
		address.RawQuery = query.Encode()
		drop += " CASCADE"
	} else {
		address.Path = "/" + name
	}
	server := Database{kind, serverURL}
	return Database{kind, address.String()},
		func() error { return server.exec(context.WithoutCancel(ctx), drop) },
		server.exec(ctx, "CREATE SCHEMA "+name)
}

// Source returns the database's driver and DSN. The MySQL DSN lacks parseTime unless the URL has it.
func (d Database) Source() dsn.Source {
	source, err := dsn.Parse(d.URL)
	if err != nil {
		panic(err)
	}
	return source
}

// Dialector returns GORM's driver for the database.
func (d Database) Dialector() gorm.Dialector { return d.Source().Dialector() }

// Dialect returns the store's dialect for the database.
func (d Database) Dialect() dialects.Dialect { return d.Source().Dialect() }

func (d Database) exec(ctx context.Context, statement string) error {
	db, err := d.Source().Open()
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
