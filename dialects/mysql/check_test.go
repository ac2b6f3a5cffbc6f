package mysql

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
)

func with(settings variables) variables {
	v := variables{"version": "8.4.2", "group_replication_single_primary_mode": "ON"}
	maps.Copy(v, settings)
	return v
}

func TestServersThatCannotKeepThePromisesAreRefused(t *testing.T) {
	for _, version := range []string{"5.7.44-log", "8.0.12", "10.5.23-MariaDB-0+deb11u1"} {
		require.ErrorContains(t, with(variables{"version": version}).check(), "upgrade to MySQL 8.0.13 or MariaDB 10.6")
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
		require.ErrorIs(t, err, outbox.ErrIncompatible, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestOrdinaryServersAreAccepted(t *testing.T) {
	for _, settings := range []variables{
		{"version": "8.0.13"}, {"version": "9.1.0"}, {"version": "10.11.6-MariaDB", "wsrep_on": "OFF"}, {"version": "11.4.2-MariaDB-ubu2404"},
		{"group_replication_group_name": "8a94f357"}, {"log_bin": "OFF", "sql_log_bin": "ON", "binlog_format": "STATEMENT"},
	} {
		require.NoError(t, with(settings).check(), settings)
	}
}

func TestReadOnlyServerIsWaitedFor(t *testing.T) {
	err := with(variables{"read_only": "ON"}).check()
	require.ErrorContains(t, err, "read-only")
	require.NotErrorIs(t, err, outbox.ErrIncompatible)
}
