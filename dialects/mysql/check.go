package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

// variables holds a session's settings. One that the server does not have is empty.
type variables map[string]string

func checkServer(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx, `SHOW VARIABLES WHERE Variable_name IN ('version', 'memsql_version', 'wsrep_on',
		'group_replication_group_name', 'group_replication_single_primary_mode', 'log_bin', 'sql_log_bin', 'binlog_format',
		'autocommit', 'completion_type', 'transaction_isolation', 'tx_isolation', 'sql_mode', 'sql_select_limit', 'sql_big_selects',
		'read_only', 'innodb_read_only', 'transaction_read_only', 'tx_read_only')`)
	if err != nil {
		return err
	}
	defer rows.Close()
	v := variables{}
	for rows.Next() {
		var name, value sql.NullString
		if err := rows.Scan(&name, &value); err != nil {
			return err
		}
		v[name.String] = value.String
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return v.check()
}

// on reports whether one of the named settings is there and not OFF.
func (v variables) on(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return v[name] != "" && v[name] != "OFF" })
}

func (v variables) check() error {
	if fault := v.fault(); fault != "" {
		return fmt.Errorf("%w: %s", outbox.ErrIncompatible, fault)
	}
	if v.on("read_only", "innodb_read_only", "transaction_read_only", "tx_read_only") { // A failover may cure this.
		return errors.New("outbox: this server is a replica or read-only; connect to the primary")
	}
	return nil
}

// lookAlikes speak MySQL's protocol, and their nodes draw positions from ranges of their own.
var lookAlikes = regexp.MustCompile(`TiDB|OceanBase`)

// alteringModes read other values than were stored.
var alteringModes = regexp.MustCompile(`EMPTY_STRING_IS_NULL|PAD_CHAR_TO_FULL_LENGTH`)

const (
	acrossNodes = " does not keep locks and the order of positions across its nodes, so events could be reordered; "
	ownPool     = "; give the forwarder a pool without that setting, through Store.WithPool"
	noLimit     = "18446744073709551615"
)

// fault returns why the promises cannot be kept, and the repair. It is empty if they can.
func (v variables) fault() string {
	switch version := v["version"]; {
	case lookAlikes.MatchString(version):
		return lookAlikes.FindString(version) + acrossNodes + "use MySQL or MariaDB"
	case v.on("memsql_version"):
		return "SingleStore" + acrossNodes + "use MySQL or MariaDB"
	case tooOld(version):
		return "server " + version + " is too old for SKIP LOCKED and expression defaults; upgrade to MySQL 8.0.13 or MariaDB 10.6, or later"
	case v.on("wsrep_on"):
		return "Galera (wsrep_on = ON)" + acrossNodes + "use one primary with replicas"
	case v.on("group_replication_group_name") && !v.on("group_replication_single_primary_mode"):
		return "multi-primary Group Replication" + acrossNodes + "set group_replication_single_primary_mode = ON"
	case v.on("log_bin") && v.on("sql_log_bin") && v["binlog_format"] == "STATEMENT":
		return "binlog_format = STATEMENT cannot log writes at READ COMMITTED, and gives a replica other event IDs; set it to ROW or MIXED"
	case v["autocommit"] == "OFF":
		return "with autocommit = OFF a forwarder would read stale events" + ownPool
	case v["transaction_isolation"] == "READ-UNCOMMITTED", v["tx_isolation"] == "READ-UNCOMMITTED":
		return "at READ-UNCOMMITTED a forwarder would read events that are rolled back later" + ownPool
	case v["completion_type"] == "CHAIN", v["completion_type"] == "RELEASE":
		return "with completion_type = " + v["completion_type"] + " a COMMIT leaves its connection unfit for the next statement" + ownPool
	case alteringModes.MatchString(v["sql_mode"]):
		return "sql_mode = " + alteringModes.FindString(v["sql_mode"]) + " changes the meaning of the outbox's statements" + ownPool
	case v.on("sql_select_limit") && v["sql_select_limit"] != noLimit:
		return "sql_select_limit = " + v["sql_select_limit"] + " would cut a forwarder's reads short" + ownPool
	case v["sql_big_selects"] == "OFF":
		return "with sql_big_selects = OFF, max_join_size would refuse to read a backlog" + ownPool
	}
	return ""
}

func tooOld(version string) bool {
	oldest, numbers := []int{8, 0, 13}, make([]int, 3)
	if strings.Contains(version, "MariaDB") {
		oldest = []int{10, 6, 0}
	}
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &numbers[0], &numbers[1], &numbers[2]) // A missing part counts as zero.
	return slices.Compare(numbers, oldest) < 0
}

var engineOption = regexp.MustCompile(`(?m)^\).*\bENGINE=(\w+)`)

func checkEvents(ctx context.Context, db *sql.DB, table string) error {
	var name, definition string
	if err := db.QueryRowContext(ctx, "SHOW CREATE TABLE "+table).Scan(&name, &definition); err != nil {
		return err
	}
	if engine := engineOption.FindStringSubmatch(definition); engine != nil && engine[1] != "InnoDB" {
		return fmt.Errorf("%w: the engine %s does not keep events in step with their transactions; run ALTER TABLE %s ENGINE = InnoDB",
			outbox.ErrIncompatible, engine[1], table)
	}
	return nil
}
