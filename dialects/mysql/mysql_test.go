package mysql

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestServersThatCannotKeepThePromisesAreRefused(t *testing.T) {
	for _, version := range []string{"5.7.44-log", "8.0.12", "10.5.23-MariaDB-0+deb11u1"} {
		require.ErrorContains(t, checkVariable("version", version), "upgrade to MySQL 8.0.13 or MariaDB 10.6")
	}
	for _, version := range []string{"8.0.13", "8.4.2", "9.1.0", "10.11.6-MariaDB", "11.4.2-MariaDB-ubu2404"} {
		require.NoError(t, checkVariable("version", version))
	}
	require.ErrorContains(t, checkVariable("transaction_isolation", "READ-UNCOMMITTED"), "uncommitted")
	require.ErrorContains(t, checkVariable("autocommit", "OFF"), "autocommit")
}
