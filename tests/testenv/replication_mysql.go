package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/go-sql-driver/mysql"
)

// mysqlReplication is binary log replication from a clone.
type mysqlReplication struct{}

func (m mysqlReplication) follow(ctx context.Context, standby, primary *Server, link *url.URL) error {
	if err := m.installClonePlugin(ctx, primary); err != nil {
		return err
	}
	if err := primary.exec(ctx, "CLONE LOCAL DATA DIRECTORY = '"+standby.dir+"/data'"); err != nil {
		return err
	}
	standby.recipe.serve = append(standby.recipe.serve,
		"--server-id="+link.Port(), // No two links share a port.
		"--super-read-only", "--relay-log=relay",
		// Parallel workers would delay a promotion by waiting for the rest of a half-received transaction.
		"--replica-parallel-workers=0",
		// These let it start quickly and keep up. No test restarts it.
		"--innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0",
		"--auto-generate-certs=OFF", "--sha256-password-auto-generate-rsa-keys=OFF", "--caching-sha2-password-auto-generate-rsa-keys=OFF")
	if err := standby.Restart(ctx); err != nil {
		return err
	}
	file, position, err := m.clonedUpTo(ctx, standby)
	if err != nil {
		return err
	}
	return standby.exec(ctx, fmt.Sprintf(
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d",
		link.Hostname(), link.Port(), file, position), "START REPLICA")
}

func (mysqlReplication) installClonePlugin(ctx context.Context, server *Server) error {
	const alreadyInstalled = 1125
	err := server.exec(ctx, "INSTALL PLUGIN clone SONAME 'mysql_clone.so'")
	if errors.Is(err, &mysql.MySQLError{Number: alreadyInstalled}) {
		return nil
	}
	return err
}

// clonedUpTo returns the place in the primary's binary log at which the clone ends.
func (mysqlReplication) clonedUpTo(ctx context.Context, clone *Server) (file string, position int64, err error) {
	db, err := Database{MySQL, clone.URL}.Source().Open()
	if err != nil {
		return "", 0, err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, "SELECT binlog_file, binlog_position FROM performance_schema.clone_status").Scan(&file, &position)
	return file, position, err
}

func (mysqlReplication) promote(ctx context.Context, standby *Server) error {
	return standby.exec(ctx, "STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF")
}

// demote tries in short turns. While the switch waits for a statement that waits for a row lock,
// it also blocks the lock's holder, and MySQL does not see that deadlock.
func (mysqlReplication) demote(ctx context.Context, primary *Server) error {
	const lockWaitTimeout = 1205
	if err := primary.exec(ctx, "SET GLOBAL lock_wait_timeout = 1"); err != nil {
		return err
	}
	for {
		err := primary.exec(ctx, "SET GLOBAL super_read_only = ON")
		if !errors.Is(err, &mysql.MySQLError{Number: lockWaitTimeout}) {
			return err
		}
	}
}
