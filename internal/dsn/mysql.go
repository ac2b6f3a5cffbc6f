package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"
)

var (
	// The driver cannot verify a certificate without its host name, so tlsVerifyCA verifies both.
	mysqlTLS = map[tlsMode]string{
		tlsOff: "false", tlsAllowed: "preferred", tlsPreferred: "preferred",
		tlsUnverified: "skip-verify", tlsVerifyCA: "true", tlsVerifyFull: "true",
	}
	// camelCase matches the name of a client's option, and of no server variable.
	camelCase = regexp.MustCompile(`[a-z][A-Z]`)
)

// mysqlURL reads a URL from after its scheme.
func mysqlURL(text string) (Source, error) {
	text = "mysql://" + text
	address, err := url.Parse(text)
	if err != nil || unescapedPassword.MatchString(text) {
		return Source{}, errMalformed
	}
	if strings.Contains(address.Host, ",") {
		return Source{}, errors.New("a MySQL address takes one host")
	}
	options, err := readOptions(address.RawQuery)
	if err != nil {
		return Source{}, err
	}
	server := "tcp(" + address.Host + ")"
	if strings.HasSuffix(address.Host, "]") { // The driver would put it in brackets again.
		server = "tcp(" + net.JoinHostPort(address.Hostname(), "3306") + ")"
	}
	user := address.User.Username()
	password, _ := address.User.Password()
	var rest []string
	for _, o := range options {
		switch o.key {
		case "user":
			user = cmp.Or(user, o.value)
		case "password":
			password = cmp.Or(password, o.value)
		case "socket", "unixsocket":
			server = "unix(" + o.value + ")"
		default:
			rest = append(rest, strings.ReplaceAll(o.raw, "/", "%2F"))
		}
	}
	return mysqlSource(withQuery(fmt.Sprintf("%s:%s@%s/%s", user, password, server, strings.TrimPrefix(address.EscapedPath(), "/")), rest))
}

// mysqlSource reads a DSN of the driver.
func mysqlSource(text string) (Source, error) {
	slash := strings.LastIndexByte(text, '/') + 1
	database, query, _ := strings.Cut(text[slash:], "?")
	if _, err := mysqldriver.ParseDSN(text[:slash] + database); err != nil {
		return Source{}, errMalformed
	}
	options, err := mysqlOptions(query)
	if err != nil {
		return Source{}, err
	}
	text = withQuery(text[:slash]+database, options)
	if _, err := mysqldriver.ParseDSN(text); err != nil {
		return Source{}, errMalformed
	}
	return Source{Driver: MySQL, DSN: text}, nil
}

// mysqlOptions translates a query for the driver, which sets what it does not know as a session variable.
func mysqlOptions(query string) ([]string, error) {
	options, err := readOptions(query)
	if err != nil {
		return nil, err
	}
	var (
		kept []string
		tls  tlsRequest
	)
	for _, o := range options {
		isMode, err := tls.read(o)
		switch {
		case err != nil:
			return nil, err
		case isMode:
		case aboutTLS.MatchString(o.key):
			return nil, fmt.Errorf("the option %q is not supported on MySQL; "+
				"write sslmode=verify-full, and name a private authority's certificate in the variable SSL_CERT_FILE", o.name)
		case o.name == "connectTimeout":
			kept = append(kept, "timeout="+url.QueryEscape(o.value)+"ms")
		case o.name == "connect_timeout":
			kept = append(kept, "timeout="+url.QueryEscape(o.value)+"s")
		default:
			if err := checkMySQLOption(o); err != nil {
				return nil, err
			}
			kept = append(kept, o.raw)
		}
	}
	if tls.mode() != tlsUnset {
		kept = append(kept, "tls="+mysqlTLS[tls.mode()])
	}
	return kept, nil
}

func checkMySQLOption(o option) error {
	config, err := mysqldriver.ParseDSN("/?" + o.raw)
	if err != nil {
		return o.invalid()
	}
	_, isVariable := config.Params[o.name]
	if isVariable && camelCase.MatchString(o.name) {
		return fmt.Errorf("the option %q is unknown to Go's MySQL driver; remove it from the database's address", o.name)
	}
	return nil
}
