package testenv

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"syscall"
)

// recipe says how to run one kind of server. Programs are relative to the installation.
type recipe struct {
	url          string
	secureURL    string
	files        map[string]string
	env          []string
	init         []string
	serve        []string
	cleanUp      []string
	control      string
	quit         os.Signal // lets the server free what a kill would leak
	unprivileged bool      // the server refuses to run as root
	ping         func(ctx context.Context, url string) error
}

func (s *Server) plan(upstream string) (recipe, error) {
	switch s.kind {
	case Postgres:
		return s.postgres(), nil
	case MySQL:
		r := s.mysqlFamily("bin/mysqld", "--mysqlx=OFF")
		r.init = []string{"bin/mysqld", "--no-defaults", "--initialize-insecure", "--datadir=" + s.dir + "/data"}
		return r, nil
	case MariaDB:
		r := s.mysqlFamily("usr/sbin/mariadbd", "--basedir="+s.prefix+"/usr")
		r.init = []string{
			"usr/bin/mariadb-install-db", "--no-defaults", "--basedir=" + s.prefix + "/usr", "--datadir=" + s.dir + "/data",
			"--auth-root-authentication-method=normal", "--skip-test-db",
		}
		return r, nil
	case PgBouncer:
		return s.pgBouncer(upstream)
	case RabbitMQ:
		return s.rabbitMQ(), nil
	case Kafka:
		return s.kafka(), nil
	case NATS:
		return s.nats(), nil
	case Redis:
		return s.redis(), nil
	case RedisClusterNode:
		r := s.redis()
		r.serve = append(r.serve, "--cluster-enabled", "yes", "--cluster-port", FreePort(), "--cluster-node-timeout", "60000")
		return r, nil
	default:
		return recipe{}, fmt.Errorf("%s has no server", s.kind)
	}
}

func (s *Server) postgres() recipe {
	port := FreePort()
	return recipe{
		url:  "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable",
		init: []string{"bin/initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"},
		serve: []string{
			"bin/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "",
			"-c", "max_connections=400", "-c", "wal_level=logical", "-c", "max_prepared_transactions=10",
		},
		quit:         syscall.SIGQUIT,
		unprivileged: true,
		ping:         pingDatabase(Postgres),
	}
}

func (s *Server) mysqlFamily(program string, flags ...string) recipe {
	port := FreePort()
	return recipe{
		url: "mysql://root@127.0.0.1:" + port + "/",
		serve: append([]string{
			program, "--no-defaults", "--datadir=" + s.dir + "/data", "--socket=" + s.dir + "/socket", "--tmpdir=" + s.dir,
			"--bind-address=127.0.0.1", "--port=" + port, "--max-connections=400", "--secure-file-priv=",
		}, flags...),
		unprivileged: true,
		ping:         pingDatabase(MySQL),
	}
}

func (s *Server) pgBouncer(upstream string) (recipe, error) {
	target, err := url.Parse(upstream)
	if err != nil {
		return recipe{}, err
	}
	login := "user=" + target.User.Username()
	if password, ok := target.User.Password(); ok {
		login += " password=" + password
	}
	port := FreePort()
	config := fmt.Sprintf("[databases]\n* = host=%s port=%s %s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = transaction\n", target.Hostname(), target.Port(), login, port)
	target.Host = "127.0.0.1:" + port
	target.RawQuery = "sslmode=disable&default_query_exec_mode=simple_protocol"
	return recipe{
		url:          target.String(),
		files:        map[string]string{"pgbouncer.ini": config},
		serve:        []string{"usr/sbin/pgbouncer", "pgbouncer.ini"},
		unprivileged: true,
		ping:         pingDatabase(Postgres),
	}, nil
}

func pingDatabase(kind Kind) func(context.Context, string) error {
	return func(ctx context.Context, url string) error {
		return Database{Kind: kind, URL: url}.exec(ctx, "SELECT 1")
	}
}
