package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/libtnb/sqlite"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

// driverFor lets the example run on any database. An application knows its own, and names that driver.
func driverFor(address string) (gorm.Dialector, error) {
	if file, ok := strings.CutPrefix(address, "sqlite:"); ok {
		separator := "?"
		if strings.Contains(file, "?") {
			separator = "&"
		}
		return sqlite.Open(file + separator + "_pragma=busy_timeout(30000)&_txlock=immediate"), nil
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("--database is not a URL") // The parser's error would quote the password.
	}
	switch parsed.Scheme {
	case "postgres", "postgresql":
		return postgres.Open(address), nil
	case "mysql", "mariadb":
		password, _ := parsed.User.Password()
		options := parsed.Query()
		options.Set("parseTime", "true")
		return mysql.Open(fmt.Sprintf("%s:%s@tcp(%s)%s?%s", parsed.User.Username(), password, parsed.Host, parsed.Path, options.Encode())), nil
	}
	return nil, errors.New("--database must be a postgres://, mysql:// or sqlite: URL")
}
