// Package dsn reads connection strings as people have them: URLs, and the DSNs of GORM's drivers.
package dsn

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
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

// Source is what [sql.Open] takes.
type Source struct {
	Driver, DSN string
}

var (
	scheme      = regexp.MustCompile(`(?i)^(?:jdbc:)?(postgres(?:ql)?|mysql|mariadb)(?:\+\w+)?://`)
	sqliteURL   = regexp.MustCompile(`(?i)^(?:jdbc:)?sqlite3?:(?://)?`)
	sqlitePath  = regexp.MustCompile(`(?i)^file:|^[^@=]*\.(?:db|sqlite3?)(?:\?|$)`)
	keywords    = regexp.MustCompile(`^\w+\s*=`)
	mysqlDSN    = regexp.MustCompile(`(?:^|@)(?:tcp6?|unix)(?:\(.*\))?/|@(?:\(.*\))?/`)
	otherScheme = regexp.MustCompile(`^(\w+)://`)

	// The parsers' own errors can quote the password.
	errMalformed = errors.New("the database's address is malformed; in a URL, percent-encode the password's / ? # and %")
)

// Parse never puts the password in an error.
func Parse(text string) (Source, error) {
	text = strings.TrimSpace(text)
	if len(text) > 1 && strings.ContainsRune(`"'`, rune(text[0])) && text[0] == text[len(text)-1] {
		text = text[1 : len(text)-1] // As an env file leaves it.
	}
	switch match := scheme.FindStringSubmatch(text); {
	case match != nil && strings.EqualFold(match[1][:1], "p"):
		return postgresURL("postgres://" + text[len(match[0]):])
	case match != nil && mysqlDSN.MatchString(text[len(match[0]):]):
		return mysqlSource(text[len(match[0]):])
	case match != nil:
		return mysqlURL("mysql://" + text[len(match[0]):])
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

func postgresURL(text string) (Source, error) {
	if unescapedPassword.MatchString(text) {
		return Source{}, errMalformed
	}
	return postgresSource(text)
}

func postgresSource(text string) (Source, error) {
	_, err := pgx.ParseConfig(text)
	var missing *fs.PathError
	if errors.As(err, &missing) {
		return Source{}, missing
	}
	if err != nil {
		return Source{}, errMalformed
	}
	return Source{Postgres, text}, nil
}

// mysqlTLS translates the ssl-mode of MySQL's own URLs.
var mysqlTLS = map[string]string{
	"DISABLED": "false", "PREFERRED": "preferred", "REQUIRED": "skip-verify", "VERIFY_CA": "true", "VERIFY_IDENTITY": "true",
}

func mysqlURL(text string) (Source, error) {
	address, err := url.Parse(text)
	if err != nil || unescapedPassword.MatchString(text) {
		return Source{}, errMalformed
	}
	query := address.Query()
	if mode := strings.ToUpper(query.Get("ssl-mode")); mode != "" {
		query.Set("tls", cmp.Or(mysqlTLS[mode], mode))
	}
	password, _ := address.User.Password()
	login := cmp.Or(address.User.Username(), query.Get("user")) + ":" + cmp.Or(password, query.Get("password"))
	for _, name := range []string{"ssl-mode", "user", "password"} {
		query.Del(name)
	}
	return mysqlSource(fmt.Sprintf("%s@tcp(%s)/%s?%s", login, address.Host, strings.TrimPrefix(address.EscapedPath(), "/"), query.Encode()))
}

func mysqlSource(text string) (Source, error) {
	if _, err := mysqldriver.ParseDSN(text); err != nil {
		return Source{}, errMalformed
	}
	return Source{MySQL, strings.TrimSuffix(text, "?")}, nil
}

func sqliteSource(path string) (Source, error) {
	if path == "" {
		return Source{}, errors.New("the SQLite address names no file; write sqlite:app.db")
	}
	if !strings.Contains(path, "busy_timeout") {
		path = withOption(path, "_pragma=busy_timeout(30000)")
	}
	return Source{SQLite, path}, nil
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
