package testenv

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/libtnb/sqlite"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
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
		return Database{kind, "sqlite:" + filepath.Join(dir, "test.db")}, func() error { return os.RemoveAll(dir) }, err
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

// Source returns the arguments of [sql.Open]. The MySQL DSN lacks parseTime unless the URL has it.
func (d Database) Source() (driver, dsn string) {
	switch d.Kind {
	case Postgres:
		return "pgx", d.URL
	case SQLite:
		return "sqlite", strings.TrimPrefix(d.URL, "sqlite:") + "?_pragma=journal_mode(WAL)&_pragma=busy_timeout(30000)&_txlock=immediate"
	default:
		login, rest, _ := strings.Cut(strings.TrimPrefix(d.URL, "mysql://"), "@")
		host, path, _ := strings.Cut(rest, "/")
		return "mysql", login + "@tcp(" + host + ")/" + path
	}
}

// Dialector returns GORM's driver for the database.
func (d Database) Dialector() gorm.Dialector {
	_, dsn := d.Source()
	switch d.Kind {
	case Postgres:
		return postgres.Open(dsn)
	case SQLite:
		return sqlite.Open(dsn)
	default:
		return gormmysql.Open(dsn + "?parseTime=true&charset=utf8mb4")
	}
}

func (d Database) exec(ctx context.Context, statement string) error {
	db, err := sql.Open(d.Source())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
