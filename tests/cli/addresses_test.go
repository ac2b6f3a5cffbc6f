package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
)

func TestSchemaInTheURL(t *testing.T) {
	url, schema := testenv.URL(t, testenv.Postgres), testenv.Name("shop")
	db := testenv.NewDatabase(t, testenv.Postgres).Open(t)
	_, err := db.Exec("CREATE SCHEMA " + schema)
	require.NoError(t, err)
	defer func() {
		_, err := db.Exec("DROP SCHEMA " + schema + " CASCADE")
		require.NoError(t, err)
	}()
	command(t, 0, "", "migrate", "--database", url+"&schema="+schema)
	command(t, 0, "", "status", "--database", url, "--schema", schema)
	command(t, 0, "", "status", "--database", "jdbc:"+url+"&currentSchema="+schema)
	command(t, 0, "", "status", "--database", url+"&schema=other", "--schema", schema)
}

func TestDebeziumFollowsTheURLs(t *testing.T) {
	const history = "schema.history.internal."
	for _, c := range []struct {
		database, broker string
		want             map[string]string
	}{
		{"postgres://u:hunter2@h/db?schema=shop", "", map[string]string{"table.include.list": `shop\.outbox_events`}},
		{"mariadb://u:hunter2@h/db?sslMode=verify-full", "kafka://k:1?tls=true", map[string]string{
			"connector.class": "io.debezium.connector.mariadb.MariaDbConnector", "database.ssl.mode": "verify-full",
			history + "producer.security.protocol": "SSL", history + "consumer.security.protocol": "SSL",
		}},
		{"jdbc:mariadb://h/db?sslMode=trust", "kafka://app:hunter2@k", map[string]string{
			"database.ssl.mode": "trust", history + "kafka.bootstrap.servers": "k:9092",
			history + "producer.security.protocol": "SASL_PLAINTEXT", history + "producer.sasl.mechanism": "PLAIN",
		}},
		{"mysql://u:hunter2@[::1]/db?useSSL=true", `"kafka://a%40b:hunter2@k:1,kafka://l:2?tls=TRUE&sasl=scram-sha-512"`, map[string]string{
			"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.ssl.mode": "verify_identity",
			history + "kafka.bootstrap.servers": "k:1,l:2", history + "consumer.security.protocol": "SASL_SSL",
			history + "consumer.sasl.mechanism": "SCRAM-SHA-512",
			history + "consumer.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required " +
				`username="a@b" password="${env:GORMBOX_BROKER_PASSWORD}";`,
		}},
	} {
		output := command(t, 0, "", "debezium", "--database", c.database, "--broker", c.broker)
		require.NotContains(t, output, "hunter2")
		require.Subset(t, decode[struct{ Config map[string]string }](t, output).Config, c.want)
	}
	for _, option := range []string{"ssl=true", "tls=maybe", "sasl=gssapi", "tls=false&tls=true"} {
		output := command(t, exitUsage, "", "debezium", "--database", "mysql://h/db", "--broker", "kafka://u:hunter2@k?"+option)
		require.Contains(t, output, option[:3])
		require.NotContains(t, output, "hunter2")
	}
}
