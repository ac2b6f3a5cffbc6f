package dialects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

const createMigrations = `CREATE TABLE IF NOT EXISTS {migrations} (
	version       INTEGER NOT NULL PRIMARY KEY,
	oldest_reader INTEGER NOT NULL
)`

// Migrate creates or upgrades the tables. Many processes may call it at once, and it resumes after an interruption.
// When there is nothing to do it only reads, so it needs no right to change the schema then.
func (s *Store) Migrate(ctx context.Context) error {
	err := s.Check(ctx)
	if err == nil {
		return s.internal.restorePartitions(ctx)
	}
	if !errors.Is(err, errMissingTable) && !errors.Is(err, errOldSchema) {
		return err
	}
	err = s.upgrade(ctx)
	for hasCode(err, s.dialect.LockTimeout) && pace.Sleep(ctx, migrationPause) {
		err = s.upgrade(ctx)
	}
	if err != nil {
		return fmt.Errorf("outbox: migrate: %w", err)
	}
	if err := s.Check(ctx); err != nil {
		return err
	}
	return s.internal.restorePartitions(ctx)
}

// migrationPause lets the forwarders work between two attempts. Their statements queue behind
// a migration that waits for a table, as it must while a dump has read that.
const migrationPause = 3 * time.Second

func (s *Store) upgrade(ctx context.Context) error {
	known, _ := s.pool(ctx).schemaVersion() // It is zero without the tables.
	return s.within(ctx, s.dialect.Migration, func(locked session) error {
		if err := locked.exec(createMigrations); err != nil {
			return err
		}
		version, err := locked.version()
		if err != nil {
			return err
		}
		for _, statement := range s.migrationsAfter(max(version, known)) {
			err := locked.exec(statement)
			if err != nil && !hasCode(err, s.dialect.DuplicateColumn) {
				return err
			}
		}
		return nil
	})
}

// MigrationSQL returns what Migrate would run on a schema of the given version, for another
// migration tool. A database without the tables has version 0. It needs no connection.
func (s *Store) MigrationSQL(version int) string {
	statements := s.migrationsAfter(max(version, 0))
	if version <= 0 {
		statements = slices.Insert(statements, 0, createMigrations)
	}
	var script strings.Builder
	for _, statement := range statements {
		script.WriteString(s.tables.configured.Expand(statement) + ";\n\n")
	}
	return script.String()
}

func (s *Store) migrationsAfter(version int) (statements []string) {
	for ; version < len(s.dialect.Migrations); version++ {
		migration := s.dialect.Migrations[version]
		statements = append(statements, migration.Statements...)
		statements = append(statements,
			fmt.Sprintf("INSERT INTO {migrations} (version, oldest_reader) VALUES (%d, %d)", version+1, migration.OldestReader))
	}
	return statements
}

var errOldSchema = fmt.Errorf("%w: they are out of date; run Store.Migrate or gormbox migrate", relay.ErrIncomplete)

// Check returns an [outbox.ErrIncompatible] if the server or the schema cannot be used, and another error while the database is away.
func (s *Store) Check(ctx context.Context) error {
	if err := s.dialect.CheckServer(ctx, s.db); err != nil {
		return err
	}
	version, err := s.pool(ctx).schemaVersion()
	switch {
	case err != nil:
		return err
	case version == 0:
		return fmt.Errorf("%w: %w", outbox.ErrIncompatible, errMissingTable)
	case version < len(s.dialect.Migrations):
		return fmt.Errorf("%w: %w", outbox.ErrIncompatible, errOldSchema)
	case s.dialect.CheckEvents != nil:
		return s.explain(s.dialect.CheckEvents(ctx, s.db, s.eventsTable()))
	}
	return nil
}

// schemaVersion is like version, but allows for a record that a test's cleaner has emptied. The inbox is the last table of version 1.
func (s session) schemaVersion() (int, error) {
	version, err := s.version()
	if err == nil && version == 0 && s.each(nil, nil, "SELECT 1 FROM {inbox} WHERE 1 = 0") == nil {
		return 1, nil
	}
	return version, err
}

// version returns the recorded version, or an error if that is too new for this code.
func (s session) version() (int, error) {
	var version, oldestReader int
	err := s.each([]any{&version, &oldestReader}, nil,
		"SELECT COALESCE(MAX(version), 0), COALESCE(MAX(oldest_reader), 0) FROM {migrations}")
	if known := len(s.dialect.Migrations); oldestReader > known {
		return 0, fmt.Errorf("%w: the outbox's schema has version %d, which code for version %d cannot use; upgrade gormbox",
			outbox.ErrIncompatible, version, known)
	}
	return version, err
}
