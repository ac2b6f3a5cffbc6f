// Package dsn reads connection strings as people have them: URLs, and the DSNs of GORM's drivers.
package dsn

import (
	"cmp"
	"database/sql"
	"errors"
	"net/url"
	"regexp"
	"strings"

	gormsqlite "github.com/libtnb/sqlite"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/mysql"
	"github.com/gormbox/gormbox/dialects/postgres"
	"github.com/gormbox/gormbox/dialects/sqlite"
)

// The names of the database/sql drivers.
const (
	Postgres = "pgx"
	MySQL    = "mysql"
	SQLite   = "sqlite"
)

// Source is what [sql.Open] takes, and what else the address says.
type Source struct {
	Driver, DSN string
	// Schema is the schema of the tables, if the address names one.
	Schema string
	// MariaDB is set if the scheme is mariadb.
	MariaDB bool
}

var (
	scheme      = regexp.MustCompile(`(?i)^(?:jdbc:)?(postgres(?:ql)?|postgis|pgsql|psql|mysql2?|trilogy|mariadb)(?:\+\w+)?://`)
	sqliteURL   = regexp.MustCompile(`(?i)^(?:jdbc:)?sqlite3?:(?://)?`)
	sqlitePath  = regexp.MustCompile(`(?i)^file:|^[^@=]*\.(?:db|sqlite3?)(?:\?|$)`)
	keywords    = regexp.MustCompile(`^\w+\s*=`)
	mysqlDSN    = regexp.MustCompile(`(?:^|@)(?:tcp6?|unix)(?:\(.*\))?/|@(?:\(.*\))?/`)
	otherScheme = regexp.MustCompile(`^(\w+)://`)

	// The parsers' own errors can quote the password.
	errMalformed = errors.New("the database's address is malformed; in a URL, percent-encode the password's / ? # and %")
)

// Unquote removes the spaces and quotes that an env file leaves around an address.
func Unquote(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > 1 && strings.ContainsRune(`"'`, rune(text[0])) && text[0] == text[len(text)-1] {
		return strings.TrimSpace(text[1 : len(text)-1])
	}
	return text
}

// Parse never puts the password in an error.
func Parse(text string) (Source, error) {
	text = Unquote(text)
	switch match := scheme.FindStringSubmatch(text); {
	case match != nil && strings.EqualFold(match[1][:1], "p"):
		return postgresURL("postgres://" + text[len(match[0]):])
	case match != nil:
		parse := mysqlURL
		if mysqlDSN.MatchString(text[len(match[0]):]) {
			parse = mysqlSource
		}
		source, err := parse(text[len(match[0]):])
		source.MariaDB = strings.EqualFold(match[1], "mariadb")
		return source, err
	case sqliteURL.MatchString(text), sqlitePath.MatchString(text):
		return sqliteSource(sqliteURL.ReplaceAllString(text, ""))
	case keywords.MatchString(text):
		return postgresSource(text)
	case mysqlDSN.MatchString(text) && !otherScheme.MatchString(text):
		return mysqlSource(text)
	}
	return Source{}, errors.New("cannot tell the kind of database; start its address with postgres://, mysql:// or sqlite:, or give a GORM DSN")
}

// unescapedPassword matches a URL whose password an unescaped character has ended early.
var unescapedPassword = regexp.MustCompile(`^\w+://[^/?#]*(?:/[^?]*@|#|.*[?&][^=&]*@)`)

func sqliteSource(path string) (Source, error) {
	if path == "" {
		return Source{}, errors.New("the SQLite address names no file; write sqlite:app.db")
	}
	if !strings.Contains(path, "busy_timeout") {
		path = withOption(path, "_pragma=busy_timeout(30000)")
	}
	return Source{Driver: SQLite, DSN: path}, nil
}

func withOption(text, option string) string {
	if strings.Contains(text[strings.LastIndexByte(text, '@')+1:], "?") {
		return text + "&" + option
	}
	return text + "?" + option
}

// File returns the path of a SQLite database, and "" for any other.
func (s Source) File() string {
	if s.Driver != SQLite {
		return ""
	}
	path, _, _ := strings.Cut(s.DSN, "?")
	if uri, err := url.Parse(path); err == nil && uri.Scheme == "file" {
		return cmp.Or(uri.Opaque, uri.Path)
	}
	return path
}

// Open returns a pool, which connects when it is needed.
func (s Source) Open() (*sql.DB, error) { return sql.Open(s.Driver, s.DSN) }

// Dialect returns the store's dialect.
func (s Source) Dialect() dialects.Dialect {
	return map[string]dialects.Dialect{Postgres: postgres.Dialect(), MySQL: mysql.Dialect(), SQLite: sqlite.Dialect()}[s.Driver]
}

// Dialector returns GORM's driver, with the options that an application needs.
func (s Source) Dialector() gorm.Dialector {
	switch s.Driver {
	case Postgres:
		return gormpostgres.Open(s.DSN)
	case MySQL:
		return gormmysql.Open(withOption(s.DSN, "parseTime=true"))
	default:
		return gormsqlite.Open(withOption(s.DSN, "_txlock=immediate"))
	}
}
