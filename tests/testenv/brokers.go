package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Brokers lists the kinds that gormbox has a publisher for.
var Brokers = []Kind{RabbitMQ, Kafka, NATS, Redis}

func (s *Server) rabbitMQ() recipe {
	port, securePort := FreePort(), FreePort()
	const onLoopback = "-kernel inet_dist_use_interface {127,0,0,1}"
	return recipe{
		url:       "amqp://" + secureLogin + "127.0.0.1:" + port + "/",
		secureURL: "amqps://" + secureLogin + "127.0.0.1:" + securePort + "/",
		files: map[string]string{
			"rabbitmq.conf": fmt.Sprintf(`listeners.tcp.1 = 127.0.0.1:%s
listeners.ssl.1 = 127.0.0.1:%s
ssl_options.certfile = %s/tls.pem
ssl_options.keyfile = %[3]s/tls.pem
default_user = app
default_pass = %s
`, port, securePort, s.dir, password),
			"tls.pem":         identity(),
			"enabled_plugins": "[].",
		},
		env: []string{
			"RABBITMQ_NODENAME=gormbox" + port + "@localhost", "RABBITMQ_DIST_PORT=" + FreePort(),
			"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + FreePort(),
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + onLoopback, "RABBITMQ_CTL_ERL_ARGS=" + onLoopback,
			"RABBITMQ_CONFIG_FILE=" + s.dir + "/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE=" + s.dir + "/enabled_plugins",
			"RABBITMQ_MNESIA_BASE=" + s.dir + "/data", "RABBITMQ_LOG_BASE=" + s.dir + "/log",
		},
		serve:   []string{"lib/rabbitmq/sbin/rabbitmq-server"},
		control: "lib/rabbitmq/sbin/rabbitmqctl",
		quit:    syscall.SIGTERM,
		cleanUp: []string{"bin/epmd", "-kill"},
		ping: func(_ context.Context, url string) error {
			connection, err := amqp091.Dial(url)
			if err != nil {
				return err
			}
			return connection.Close()
		},
	}
}

// java returns the command that runs a class from the installation's jars. It starts fast and logs warnings alone.
func (s *Server) java(class string, args ...string) []string {
	return append([]string{
		"bin/java", "-Xmx1g", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", s.prefix + "/jars/*", class,
	}, args...)
}

func (s *Server) kafka() recipe {
	address, controller, secure := "127.0.0.1:"+FreePort(), "127.0.0.1:"+FreePort(), "127.0.0.1:"+FreePort()
	return recipe{
		url:       "kafka://" + address,
		secureURL: "kafka://" + secureLogin + secure + "?tls=true",
		files: map[string]string{"tls.pem": identity(), "server.properties": fmt.Sprintf(`process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%s,SASL_SSL://%s
ssl.keystore.type=PEM
ssl.keystore.location=tls.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_app="%s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
controller.quorum.voters=1@%[2]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
log.dirs=data
num.partitions=4
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
`, address, controller, secure, password)},
		init: s.java("kafka.tools.StorageTool", "format", "--cluster-id", "Z29ybWJveC10ZXN0cy0wMQ", "--config", "server.properties",
			"--add-scram", "SCRAM-SHA-256=[name=app,password="+password+"]", "--add-scram", "SCRAM-SHA-512=[name=app,password="+password+"]"),
		serve: s.java("kafka.Kafka", "server.properties"),
		ping: func(context.Context, string) error {
			client, err := sarama.NewClient([]string{address}, nil)
			if err != nil {
				return err
			}
			defer client.Close()
			_, err = client.Controller()
			return err
		},
	}
}

func (s *Server) nats() recipe {
	port := FreePort()
	return recipe{
		url:       "nats://127.0.0.1:" + port,
		secureURL: "tls://" + secureLogin + "127.0.0.1:" + port,
		files: map[string]string{"tls.pem": identity(), "nats.conf": fmt.Sprintf(`tls { cert_file: tls.pem, key_file: tls.pem }
allow_non_tls: true
authorization { users: [{user: app, password: %q}, {user: guest}] }
no_auth_user: guest
`, password)},
		serve: []string{"nats-server", "--config", "nats.conf", "--addr", "127.0.0.1", "--port", port, "--jetstream", "--store_dir", "data"},
		ping: func(_ context.Context, url string) error {
			conn, err := nats.Connect(url)
			if err == nil {
				conn.Close()
			}
			return err
		},
	}
}

func (s *Server) redis() recipe {
	port, securePort := FreePort(), FreePort()
	return recipe{
		url:       "redis://127.0.0.1:" + port,
		secureURL: "rediss://" + secureLogin + "127.0.0.1:" + securePort,
		files: map[string]string{"tls.pem": identity(), "redis.conf": fmt.Sprintf(`bind 127.0.0.1
port %s
tls-port %s
tls-cert-file tls.pem
tls-key-file tls.pem
tls-auth-clients no
user app on >%s ~* +@all
appendonly yes
appendfsync always
save ""
`, port, securePort, password)},
		serve: []string{"bin/redis-server", "redis.conf"},
		ping: func(ctx context.Context, url string) error {
			client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://"), MaxRetries: -1})
			defer client.Close()
			return client.DBSize(ctx).Err()
		},
	}
}

// Connect starts a standalone Kafka Connect worker with Debezium, for the length of a test, and returns the URL of its API.
func Connect(tb testing.TB, kafkaURL string) string {
	tb.Helper()
	url, worker := "http://127.0.0.1:"+FreePort(), Tool(tb, "debezium", "bin/java")
	properties := fmt.Sprintf(`bootstrap.servers=%s
listeners=%s
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
offset.storage.file.filename=offsets
plugin.discovery=service_load
config.providers=env
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
`, strings.TrimPrefix(kafkaURL, "kafka://"), url)
	require.NoError(tb, os.WriteFile(filepath.Join(worker.Dir, "worker.properties"), []byte(properties), 0o644))
	installed := Server{prefix: filepath.Dir(filepath.Dir(worker.Path))}
	worker.Args = installed.java("org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties")
	Spawn(tb, worker)
	return url
}
