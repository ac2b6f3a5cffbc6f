package dsn

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const busy = "?_pragma=busy_timeout(30000)"
	for text, want := range map[string]Source{
		"postgres://u:p@h/db":                             {Driver: Postgres, DSN: "postgres://u:p@h/db"},
		" PostgreSQL://u:p@h/db?user=a@b\r\n":             {Driver: Postgres, DSN: "postgres://u:p@h/db?user=a@b"},
		`"postgresql+psycopg://u:p%2F@h:1,g:2/db"`:        {Driver: Postgres, DSN: "postgres://u:p%2F@h:1,g:2/db"},
		"host=h user=u password='a b/@' TimeZone=Etc/UTC": {Driver: Postgres, DSN: "host=h user=u password='a b/@' TimeZone=Etc/UTC"},
		"mysql://u:p%40%2F@h:3307/db?ssl-mode=required":   {Driver: MySQL, DSN: "u:p@/@tcp(h:3307)/db?tls=skip-verify"},
		"MariaDB://u@h/db":                                {Driver: MySQL, DSN: "u:@tcp(h)/db", MariaDB: true},
		"jdbc:mysql://h/db?user=u&password=p":             {Driver: MySQL, DSN: "u:p@tcp(h)/db"},
		"mysql://u:p@tcp(h:1)/db":                         {Driver: MySQL, DSN: "u:p@tcp(h:1)/db"},
		"u:p=1@tcp(h:1)/db?charset=utf8mb4&loc=Local":     {Driver: MySQL, DSN: "u:p=1@tcp(h:1)/db?charset=utf8mb4&loc=Local"},
		"u:p@/db":                          {Driver: MySQL, DSN: "u:p@/db"},
		"u@unix(/run/mysql.sock)/db":       {Driver: MySQL, DSN: "u@unix(/run/mysql.sock)/db"},
		"sqlite:app.db":                    {Driver: SQLite, DSN: "app.db" + busy},
		"SQLite3:///var/my app.db":         {Driver: SQLite, DSN: "/var/my app.db" + busy},
		"./data/App.SQLITE":                {Driver: SQLite, DSN: "./data/App.SQLITE" + busy},
		"file:app?_pragma=busy_timeout(5)": {Driver: SQLite, DSN: "file:app?_pragma=busy_timeout(5)"},
	} {
		got, err := Parse(text)
		if err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	for _, text := range []string{
		"postgres://u:hunter2%@h/db", "postgres://u:1/hunter2@h/db", "postgres://u:1?hunter2@h/db", "mysql://u:1#hunter2@h/db",
		"host=h password=hunter2 port=x", "host=h password='hunter2", "u:hunter2@tcp(h)/db?timeout=x", "oracle://u:hunter2@/db", "hunter2", "sqlite:",
	} {
		_, err := Parse(text)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v; want an error without the password", text, err)
		}
	}
}
