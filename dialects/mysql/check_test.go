package mysql

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/gormbox/gormbox/outbox"
)

func with(settings variables) variables {
	v := variables{"version": "8.4.2", "group_replication_single_primary_mode": "ON"}
	maps.Copy(v, settings)
	return v
}

func TestServersThatCannotKeepThePromisesAreRefused(t *testing.T) {
	for _, version := range []string{"5.7.44-log", "8.0.12", "10.5.23-MariaDB-0+deb11u1"} {
		err := with(variables{"version": version}).check()
		if err == nil || !strings.Contains(err.Error(), "upgrade to MySQL 8.0.13 or MariaDB 10.6") {
			t.Errorf("%s: got %v", version, err)
		}
	}
	for cause, settings := range map[string]variables{
		"rolled back":   {"transaction_isolation": "READ-UNCOMMITTED"},
		"autocommit":    {"autocommit": "OFF"},
		"TiDB":          {"version": "8.0.11-TiDB-v8.5.0"},
		"OceanBase":     {"version": "5.7.25-OceanBase_CE-v4.3.5.0"},
		"SingleStore":   {"memsql_version": "8.9.3"},
		"Galera":        {"version": "11.4.2-MariaDB", "wsrep_on": "ON"},
		"multi-primary": {"group_replication_group_name": "8a94f357", "group_replication_single_primary_mode": "OFF"},
	} {
		err := with(settings).check()
		if !errors.Is(err, outbox.ErrIncompatible) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestOrdinaryServersAreAccepted(t *testing.T) {
	for _, settings := range []variables{
		{"version": "8.0.13"}, {"version": "9.1.0"}, {"version": "10.11.6-MariaDB", "wsrep_on": "OFF"}, {"version": "11.4.2-MariaDB-ubu2404"},
		{"group_replication_group_name": "8a94f357"}, {"log_bin": "OFF", "sql_log_bin": "ON", "binlog_format": "STATEMENT"},
	} {
		if err := with(settings).check(); err != nil {
			t.Errorf("%v: %v", settings, err)
		}
	}
}

func TestReadOnlyServerIsWaitedFor(t *testing.T) {
	err := with(variables{"read_only": "ON"}).check()
	if err == nil || !strings.Contains(err.Error(), "read-only") || errors.Is(err, outbox.ErrIncompatible) {
		t.Errorf("got %v; want an error that says read-only and is not ErrIncompatible", err)
	}
}
