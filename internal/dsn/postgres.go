package dsn

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

var (
	postgresTLS = map[tlsMode]string{
		tlsOff: "disable", tlsAllowed: "allow", tlsPreferred: "prefer",
		tlsUnverified: "require", tlsVerifyCA: "verify-ca", tlsVerifyFull: "verify-full",
	}
	// pgxTLSOptions are those that pgx reads, besides the mode.
	pgxTLSOptions = []string{"sslrootcert", "sslcert", "sslkey", "sslpassword", "sslsni", "sslnegotiation"}
	// postgresNames translates the keys of JDBC and Rails.
	postgresNames = map[string]string{
		"currentschema": "search_path", "schemasearchpath": "search_path",
		"applicationname": "application_name", "connecttimeout": "connect_timeout",
	}
)

func postgresURL(text string) (Source, error) {
	if unescapedPassword.MatchString(text) {
		return Source{}, errMalformed
	}
	address, query, _ := strings.Cut(text, "?")
	options, err := readOptions(query)
	if err != nil {
		return Source{}, err
	}
	var (
		kept   []string
		schema string
		tls    tlsRequest
	)
	for _, o := range options {
		isMode, err := tls.read(o)
		switch {
		case err != nil:
			return Source{}, err
		case isMode:
		case o.key == "schema":
			schema = o.value
		case postgresNames[o.key] != "":
			kept = append(kept, postgresNames[o.key]+"="+strings.ReplaceAll(url.QueryEscape(o.value), "+", "%20"))
		case aboutTLS.MatchString(o.key) && !slices.Contains(pgxTLSOptions, o.name):
			return Source{}, fmt.Errorf("the option %q is not supported; use sslmode, sslrootcert, sslcert and sslkey", o.name)
		default:
			kept = append(kept, o.raw)
		}
	}
	if tls.mode() != tlsUnset {
		kept = append(kept, "sslmode="+postgresTLS[tls.mode()])
	}
	source, err := postgresSource(withQuery(address, kept))
	source.Schema = schema
	return source, err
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
	return Source{Driver: Postgres, DSN: text}, nil
}
