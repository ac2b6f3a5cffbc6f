package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// lookAlikes speak Postgres's protocol, by the mark in their version. Their nodes draw positions from ranges of their own.
var lookAlikes = map[string]string{"CockroachDB": "CockroachDB", "-YB-": "YugabyteDB"}

// server is what checkServer asks about.
type server struct {
	version     string
	number      int
	readOnly    bool
	byteaOutput string
}

func checkServer(ctx context.Context, db *sql.DB) error {
	var s server
	err := db.QueryRowContext(ctx, `SELECT version(), current_setting('server_version_num')::int,
		current_setting('transaction_read_only') = 'on', current_setting('bytea_output')`).Scan(&s.version, &s.number, &s.readOnly, &s.byteaOutput)
	if err != nil {
		return err
	}
	if err := s.check(); err != nil || s.byteaOutput == "hex" {
		return err
	}
	// Some drivers read the other format, and some do not.
	var read []byte
	if err := db.QueryRowContext(ctx, "SELECT decode('00ff', 'hex')").Scan(&read); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: this connection cannot read payloads with bytea_output = %s; set it to hex: %w", outbox.ErrIncompatible, s.byteaOutput, err)
	}
	return ctx.Err()
}

func (s server) check() error {
	for mark, name := range lookAlikes {
		if strings.Contains(s.version, mark) {
			return fmt.Errorf("%w: %s does not give a later insert a higher position on every node, so events could be reordered; "+
				"keep the entities and their outbox in Postgres", outbox.ErrIncompatible, name)
		}
	}
	switch {
	case s.number < 130000:
		return fmt.Errorf("%w: Postgres %d is too old; upgrade to 13 or later", outbox.ErrIncompatible, s.number/10000)
	case s.readOnly: // A failover may cure this.
		return errors.New("outbox: this Postgres is a standby, or has default_transaction_read_only on; connect to the primary")
	}
	return nil
}

func checkEvents(ctx context.Context, db *sql.DB, table string) error {
	var (
		sequence        string
		inOrder, logged bool
	)
	err := db.QueryRowContext(ctx, `SELECT seqrelid::regclass::text, seqcache = 1 AND seqincrement > 0 AND NOT seqcycle, relpersistence = 'p'
		FROM pg_sequence, pg_class c WHERE seqrelid = pg_get_serial_sequence($1::text, 'seq')::regclass AND c.oid = $1::text::regclass`,
		table).Scan(&sequence, &inOrder, &logged)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("%w: %w: %s has no sequence; run ALTER TABLE %[3]s ALTER seq ADD GENERATED ALWAYS AS IDENTITY",
			outbox.ErrIncompatible, relay.ErrIncomplete, table)
	case err != nil:
		return err
	case !inOrder:
		return fmt.Errorf("%w: the sequence can give a later event a lower position; run ALTER SEQUENCE %s CACHE 1 INCREMENT 1 NO CYCLE",
			outbox.ErrIncompatible, sequence)
	case !logged:
		return fmt.Errorf("%w: a crash or a failover would empty the unlogged table %s; run ALTER TABLE %[2]s SET LOGGED", outbox.ErrIncompatible, table)
	}
	return nil
}
