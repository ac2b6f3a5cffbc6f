package testenv

import (
	"context"
	"fmt"
	"net/url"
)

// postgresReplication is streaming replication from a base backup.
type postgresReplication struct{}

func (postgresReplication) follow(ctx context.Context, standby, primary *Server, link *url.URL) error {
	err := standby.run(ctx, []string{
		"bin/pg_basebackup", "--dbname=" + primary.URL, "--pgdata=data",
		"--checkpoint=fast", "--no-sync", "--no-manifest", "--write-recovery-conf",
	})
	if err != nil {
		return err
	}
	standby.recipe.serve = append(standby.recipe.serve,
		"-c", fmt.Sprintf("primary_conninfo=host=%s port=%s user=postgres sslmode=disable", link.Hostname(), link.Port()),
		"-c", "fsync=off") // Syncing the copy would take longer than a failover, and no test restarts it.
	return standby.Restart(ctx)
}

func (postgresReplication) promote(ctx context.Context, standby *Server) error {
	return standby.exec(ctx, "DO $$ BEGIN ASSERT pg_promote(), 'the promotion timed out'; END $$")
}

func (postgresReplication) demote(ctx context.Context, primary *Server) error {
	return primary.exec(ctx, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
}
