package cli

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/dsn"
	"github.com/gormbox/gormbox/watermilladapter/kafka"
)

// These stand for the passwords. The worker needs the EnvVarConfigProvider, under the name env.
const (
	passwordReference       = "${env:GORMBOX_DATABASE_PASSWORD}"
	brokerPasswordReference = "${env:GORMBOX_BROKER_PASSWORD}"
)

var connectorName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)

func (a *app) debezium() *cobra.Command {
	var name, brokers string
	cmd := &cobra.Command{
		Use: "debezium", Short: "Print a Debezium connector for Kafka Connect, without connecting", Args: cobra.NoArgs,
		Example: "  gormbox debezium --database postgres://debezium@db/shop | curl --json @- http://localhost:8083/connectors",
		RunE: func(*cobra.Command, []string) error {
			source, err := a.source()
			if err != nil {
				return err
			}
			if !connectorName.MatchString(name) {
				return usageError("--connector must be lower-case letters, digits and underscores, as it names the replication slot too")
			}
			var config map[string]string
			switch source.Driver {
			case dsn.Postgres:
				config, err = a.postgresConnector(source.DSN, name)
			case dsn.MySQL:
				config, err = a.mysqlConnector(source, name, brokers)
			default:
				err = usageError("Debezium reads Postgres, MySQL and MariaDB, not SQLite")
			}
			if err != nil {
				return err
			}
			maps.Copy(config, outboxRouter)
			config["topic.prefix"] = name
			return a.printJSON(struct {
				Name   string            `json:"name"`
				Config map[string]string `json:"config"`
			}{name, config})
		},
	}
	cmd.Flags().StringVar(&name, "connector", "gormbox", "the connector's name, unique for each outbox")
	cmd.Flags().StringVar(&brokers, "broker", "", "for MySQL and MariaDB, the Kafka that keeps the schema history: kafka://host:9092")
	return cmd
}

// outboxRouter makes of each inserted row the record that a forwarder would send.
var outboxRouter = map[string]string{
	"tasks.max":           "1",
	"snapshot.mode":       "no_data",
	"skipped.operations":  "u,d,t",
	"time.precision.mode": "isostring",
	"poll.interval.ms":    "10",

	"key.converter":                           "org.apache.kafka.connect.storage.StringConverter",
	"header.converter":                        "org.apache.kafka.connect.storage.StringConverter",
	"value.converter":                         "io.debezium.converters.BinaryDataConverter",
	"value.converter.delegate.converter.type": "org.apache.kafka.connect.json.JsonConverter",
	"value.converter.delegate.converter.type.schemas.enable": "false",
	"extended.headers.enabled":                               "false",

	"producer.override.acks":               "all",
	"producer.override.enable.idempotence": "true",

	"transforms":                                  "outbox,unrouted,tidy",
	"transforms.outbox.type":                      "io.debezium.transforms.outbox.EventRouter",
	"transforms.outbox.table.field.event.key":     "aggregate_id",
	"transforms.outbox.table.field.event.payload": "payload",
	"transforms.outbox.route.by.field":            "topic",
	"transforms.outbox.route.topic.replacement":   "${routedByValue}",
	"transforms.outbox.table.fields.additional.placement": "id:header:_watermill_message_uuid,event_type:header,aggregate_type:header," +
		"aggregate_id:header,occurred_at:header,content_type:header,metadata:header:" + kafka.DebeziumMetadata,
	// A row without a topic would stop the connector.
	"transforms.unrouted.type":        "org.apache.kafka.connect.transforms.RegexRouter",
	"transforms.unrouted.regex":       "^$",
	"transforms.unrouted.replacement": "outbox_unrouted",
	"transforms.tidy.type":            "org.apache.kafka.connect.transforms.DropHeaders",
	"transforms.tidy.headers":         "id",
}

func (a *app) connection(class, host, port, user, password, schema string) map[string]string {
	if password != "" {
		password = passwordReference
	}
	return map[string]string{
		"connector.class": class, "database.hostname": host, "database.port": port, "database.user": user, "database.password": password,
		"table.include.list": regexp.QuoteMeta(schema + "." + a.config.Prefix + "events"),
	}
}

func (a *app) postgresConnector(address, name string) (map[string]string, error) {
	parsed, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	firstInPath, _, _ := strings.Cut(parsed.RuntimeParams["search_path"], ",")
	config := a.connection("io.debezium.connector.postgresql.PostgresConnector", parsed.Host, strconv.Itoa(int(parsed.Port)),
		parsed.User, parsed.Password, cmp.Or(a.config.Schema, strings.Trim(firstInPath, `" `), "public"))
	maps.Copy(config, map[string]string{
		"database.dbname": cmp.Or(parsed.Database, parsed.User), "plugin.name": "pgoutput",
		"slot.name": name, "publication.name": name, "publication.autocreate.mode": "filtered",
		// Without it a quiet outbox keeps the log of the whole server.
		"heartbeat.interval.ms": "10000",
	})
	switch tls := parsed.TLSConfig; {
	case tls == nil || len(parsed.Fallbacks) > 0 && parsed.Fallbacks[0].TLSConfig == nil:
	case !tls.InsecureSkipVerify:
		config["database.sslmode"] = "verify-full"
	case tls.VerifyPeerCertificate != nil:
		config["database.sslmode"] = "verify-ca"
	default:
		config["database.sslmode"] = "require"
	}
	return config, nil
}

func (a *app) mysqlConnector(source dsn.Source, name, brokers string) (map[string]string, error) {
	parsed, err := mysql.ParseDSN(source.DSN)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(parsed.Addr)
	database := cmp.Or(a.config.Schema, parsed.DBName)
	if err != nil || database == "" {
		return nil, usageError("Debezium needs a host and a database in the address")
	}
	history, err := schemaHistory(brokers)
	if err != nil {
		return nil, err
	}
	class, sslModes := "io.debezium.connector.mysql.MySqlConnector", map[string]string{"true": "verify_identity", "skip-verify": "required"}
	if source.MariaDB {
		// This connector has no mode that falls back to plain text.
		class = "io.debezium.connector.mariadb.MariaDbConnector"
		sslModes = map[string]string{"true": "verify-full", "skip-verify": "trust", "preferred": "trust"}
	}
	config := a.connection(class, host, port, parsed.User, parsed.Passwd, database)
	maps.Copy(config, history)
	maps.Copy(config, map[string]string{
		"database.include.list": regexp.QuoteMeta(database), "include.schema.changes": "false",
		"database.server.id":                                     strconv.Itoa(1000 + int(crc32.ChecksumIEEE([]byte(name))>>1)),
		"schema.history.internal.kafka.topic":                    name + "_schema_history",
		"schema.history.internal.store.only.captured.tables.ddl": "true",
	})
	if mode := sslModes[parsed.TLSConfig]; mode != "" {
		config["database.ssl.mode"] = mode
	}
	return config, nil
}

// kafkaURL captures the login, the hosts and the options.
var kafkaURL = regexp.MustCompile(`(?i)^(?:kafka://)?(?:([^/?#]*)@)?([\w.:, \[\]-]+)/?(?:\?([^@]*))?$`)

// schemaHistory returns the settings with which Debezium reaches the Kafka of a URL.
func schemaHistory(brokerURL string) (map[string]string, error) {
	parts := kafkaURL.FindStringSubmatch(strings.ReplaceAll(dsn.Unquote(brokerURL), ",kafka://", ","))
	if parts == nil {
		return nil, usageError("on MySQL and MariaDB Debezium keeps a schema history in Kafka; name that with --broker kafka://user:password@host:9092,host:9092")
	}
	servers := strings.Fields(strings.ReplaceAll(parts[2], ",", " "))
	for i, server := range servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			servers[i] += ":9092"
		}
	}
	security, err := kafkaSecurity(parts[1], parts[3])
	if err != nil {
		return nil, err
	}
	config := map[string]string{"schema.history.internal.kafka.bootstrap.servers": strings.Join(servers, ",")}
	for name, value := range security {
		config["schema.history.internal.producer."+name] = value
		config["schema.history.internal.consumer."+name] = value
	}
	return config, nil
}

var loginModules = map[string]string{
	"PLAIN":         "org.apache.kafka.common.security.plain.PlainLoginModule",
	"SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
	"SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}

// kafkaSecurity translates a URL's login and options for Kafka's Java client.
func kafkaSecurity(login, query string) (map[string]string, error) {
	escapedUser, _, _ := strings.Cut(login, ":")
	user, userErr := url.PathUnescape(escapedUser)
	options, err := url.ParseQuery(query)
	if err != nil || userErr != nil {
		return nil, usageError("--broker is malformed; percent-encode its login, and separate its options with &")
	}
	for name, values := range options {
		known := name == "tls" || name == "allow_drops" || name == "sasl" && login != ""
		if !known || len(values) > 1 {
			return nil, usageError("the option %q of --broker is unknown or repeated; it takes tls, and sasl with a login", name)
		}
	}
	tls, err := strconv.ParseBool(strings.ToLower(options.Get("tls")))
	if err != nil && options.Has("tls") {
		return nil, usageError("the option tls of --broker must be true or false")
	}
	protocol := "PLAINTEXT"
	if tls {
		protocol = "SSL"
	}
	if login == "" {
		return map[string]string{"security.protocol": protocol}, nil
	}
	mechanism := strings.ToUpper(cmp.Or(options.Get("sasl"), "plain"))
	if loginModules[mechanism] == "" {
		return nil, usageError("the option sasl of --broker must be plain, scram-sha-256 or scram-sha-512")
	}
	return map[string]string{
		"security.protocol": "SASL_" + protocol, "sasl.mechanism": mechanism,
		"sasl.jaas.config": fmt.Sprintf("%s required username=%q password=%q;", loginModules[mechanism], user, brokerPasswordReference),
	}, nil
}
