package dsn

import (
	"strings"
	"testing"
)

func TestOtherSpellingsGiveTheCleanForm(t *testing.T) {
	const my, pg = "mysql://u:p@h/db", "postgres://u:p@h/db"
	for clean, spellings := range map[string][]string{
		"u:p@tcp([::1]:3306)/db":    {"mysql://u:p@[::1]/db", "mysql://u:p@[::1]:3306/db"},
		"u:p@unix(/run/my.sock)/db": {my + "?socket=/run/my.sock", my + "?unix_socket=%2Frun%2Fmy.sock"},
		"u:p@tcp(h)/db": {
			"'jdbc:mysql://h/db?user=u&password=p&serverTimezone=America/Chicago&useUnicode=true&characterEncoding=UTF-8'",
			"mysql2://u:p@h/db?pool=5&encoding=utf8mb4&reconnect=true&strict=true", "trilogy://u:p@h/db",
			my + "?connection_limit=5&pool_timeout=2", my + "?conn_max_age=600", my + "?verifyServerCertificate=false",
		},
		"u:p@tcp(h)/db?sql_mode=ANSI&parseTime=true": {my + "?sql_mode=ANSI&autoReconnect=true&parseTime=true"},
		"u:p@tcp(h)/db?tls=false":                    {my + "?sslmode=disable", my + "?useSSL=false&allowPublicKeyRetrieval=true"},
		"u:p@tcp(h)/db?tls=preferred":                {my + "?sslmode=prefer", my + "?sslMode=PREFERRED"},
		"u:p@tcp(h)/db?tls=skip-verify": {
			my + "?sslmode=require", my + "?ssl_mode=required", my + "?sslMode=trust", my + "?sslaccept=accept_invalid_certs",
			my + "?useSSL=true&verifyServerCertificate=false", my + "?useSSL=true&sslMode=REQUIRED", "u:p@tcp(h)/db?sslmode=require",
		},
		"u:p@tcp(h)/db?tls=true": {
			my + "?sslmode=verify-full", my + "?useSSL=true", my + "?ssl=True", my + "?sslaccept=strict", my + "?useUnicode=true&amp;requireSSL=true",
			my + "?tls=true&ssl-mode=disabled", my + "?sslMode=REQUIRED&verifyServerCertificate=true", my + "?useSSL=true&sslMode=PREFERRED",
		},
		pg:                          {"postgis://u:p@h/db", pg + "?pgbouncer=true&connection_limit=1", pg + "?pool=5&encoding=unicode"},
		pg + "?search_path=a%2Cb":   {"jdbc:postgresql://u:p@h/db?currentSchema=a,b"},
		pg + "?application_name=x":  {pg + "?ApplicationName=x"},
		pg + "?sslmode=require":     {pg + "?sslMode=REQUIRE", pg + "?ssl=true&sslmode=require", pg + "?sslmode=no-verify"},
		pg + "?sslmode=verify-ca":   {pg + "?ssl=true&sslmode=verify-ca"},
		pg + "?sslmode=verify-full": {pg + "?ssl=true", pg + "?sslmode=require&sslaccept=strict", pg + "?sslmode=disable&sslmode=verify-full"},
	} {
		for _, text := range spellings {
			got, err := Parse(text)
			if err != nil || got.DSN != clean {
				t.Errorf("%q: got %q, %v; want %q", text, got.DSN, err, clean)
			}
		}
	}
}

func TestErrorsNameTheOption(t *testing.T) {
	for text, cause := range map[string]string{
		"mysql://u:hunter2@h/db?sslmode=hunter2":                          "sslmode",
		"mysql://u:hunter2@h/db?ssl":                                      `"ssl"`,
		"mysql://u:hunter2@h/db?ssl-ca=ca.pem":                            "SSL_CERT_FILE",
		"mysql://u:hunter2@h/db?trustCertificateKeyStorePassword=hunter2": "trustCertificateKeyStorePassword",
		"mysql://u:hunter2@h/db?timeout=5000":                             "timeout",
		"mysql://u:hunter2@h/db?madeUpOption=hunter2":                     "madeUpOption",
		"mysql://u:hunter2@h/db?a=b;useSSL=true":                          "with &",
		"mysql://u:hunter2@h,g/db":                                        "one host",
		"postgres://u:hunter2@h/db?a=b;sslmode=require":                   "with &",
		"postgres://u:hunter2@h/db?sslmode=hunter2":                       "sslmode",
		"postgres://u:hunter2@h/db?sslfactory=x":                          "sslfactory",
	} {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v; want %q and no password", text, err, cause)
		}
	}
}
