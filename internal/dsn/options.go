package dsn

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// option is one name=value of an address.
type option struct {
	name, value string
	// key is the name in lower case without - and _, which is the same in most spellings.
	key string
	// raw is the option as it was written.
	raw string
}

var separators = strings.NewReplacer("-", "", "_", "")

func fold(text string) string { return separators.Replace(strings.ToLower(text)) }

// foreignOptions tune the pools and drivers of JDBC, Rails, Django and Prisma. They mean nothing to the outbox.
var foreignOptions = strings.Fields(`
	pool pooltimeout checkouttimeout reapingfrequency connectionlimit connmaxage connhealthchecks pgbouncer
	reconnect autoreconnect failoverreadonly maxreconnects sockettimeout logintimeout tcpkeepalive strict
	encoding characterencoding useunicode servertimezone connectiontimezone uselegacydatetimecode
	usejdbccomplianttimezoneshift zerodatetimebehavior tinyint1isbit stringtype allowpublickeyretrieval allowmultiqueries
	rewritebatchedstatements rewritebatchedinserts createdatabaseifnotexist preparedstatements preparethreshold
	statementcachesize cacheprepstmts useserverprepstmts prepstmtcachesize prepstmtcachesqllimit`)

// readOptions splits a query, and leaves out foreignOptions. Unlike [url.URL.Query], it drops nothing that it cannot read.
func readOptions(query string) ([]option, error) {
	query = strings.ReplaceAll(query, "&amp;", "&") // As copied from XML.
	if strings.Contains(query, ";") {
		return nil, errors.New("separate the options of the database's address with &, and write a ; in a value as %3B")
	}
	var options []option
	for raw := range strings.SplitSeq(query, "&") {
		name, escaped, _ := strings.Cut(raw, "=")
		value, err := url.QueryUnescape(escaped)
		if err != nil {
			return nil, errMalformed
		}
		if name != "" && !slices.Contains(foreignOptions, fold(name)) {
			options = append(options, option{name: name, value: value, key: fold(name), raw: raw})
		}
	}
	return options, nil
}

// invalid does not quote the value, which can be a secret.
func (o option) invalid() error {
	return fmt.Errorf("the option %q of the database's address has a value that is not valid", o.name)
}

func withQuery(address string, options []string) string {
	if len(options) == 0 {
		return address
	}
	return address + "?" + strings.Join(options, "&")
}
