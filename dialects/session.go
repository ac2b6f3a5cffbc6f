package dialects

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
)

// Executor runs SQL. [*sql.Tx] is one.
type Executor = storeaccess.Executor

// session runs templates on the pool, a connection or a transaction.
type session struct {
	*Store
	ctx context.Context
	on  Executor
}

func (s *Store) pool(ctx context.Context) session {
	s.locate(ctx)
	return session{s, ctx, s.db}
}

// eventsTable returns the table's quoted name.
func (s *Store) eventsTable() string { return s.renderer().Events() }

func (s session) result(template string, args ...any) (sql.Result, error) {
	statement, args := s.renderer().Render(template, args...)
	result, err := s.on.ExecContext(s.ctx, statement, args...)
	return result, s.explain(err)
}

func (s session) exec(template string, args ...any) error {
	_, err := s.result(template, args...)
	return err
}

// change returns the number of rows that a statement changed.
func (s session) change(template string, args ...any) (int, error) {
	result, err := s.result(template, args...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	return int(changed), err
}

// changeEach runs a statement, whose last parameter is a set, on all of seqs.
func (s session) changeEach(seqs sqldialect.Set, template string, args ...any) (total int, err error) {
	for chunk := range slices.Chunk(seqs, s.dialect.MaxSet) {
		changed, err := s.change(template, append(args, chunk)...)
		if err != nil {
			return total, err
		}
		total += changed
	}
	return total, nil
}

// deleteWhere finds rows with the rest of a WHERE clause, and deletes them by position, which locks no other row.
func (s session) deleteWhere(table, rest string, args ...any) (int, error) {
	seqs, err := s.numbers("SELECT seq FROM "+table+" {where} "+rest, args...)
	if err != nil {
		return 0, err
	}
	return s.changeEach(seqs, "{delete "+table+"} WHERE seq ?")
}

// each scans every row of a query into columns, and calls visit, which may be nil.
func (s session) each(columns []any, visit func(), template string, args ...any) error {
	statement, args := s.renderer().Render(template, args...)
	rows, err := s.on.QueryContext(s.ctx, statement, args...)
	if err != nil {
		return s.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if visit != nil {
			visit()
		}
	}
	return s.explain(rows.Err())
}

// numbers returns the one column of a query.
func (s session) numbers(template string, args ...any) (set sqldialect.Set, err error) {
	var n int64
	err = s.each([]any{&n}, func() { set = append(set, n) }, template, args...)
	return set, err
}

var errMissingTable = fmt.Errorf("%w; unless a restore is under way, run Store.Migrate or gormbox migrate", relay.ErrIncomplete)

// hasCode reports whether an error has a dialect's code, as its SQLSTATE or in its text. No error has the empty one.
func hasCode(err error, code string) bool {
	var coded interface{ SQLState() string }
	return err != nil && code != "" && (strings.Contains(err.Error(), code) || errors.As(err, &coded) && coded.SQLState() == code)
}

func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	if hasCode(err, s.dialect.MissingTable) {
		return fmt.Errorf("%w: %w: %w", outbox.ErrIncompatible, errMissingTable, err)
	}
	return err
}

func (s session) execAll(templates []string) error {
	for _, template := range templates {
		if err := s.exec(template); err != nil {
			return err
		}
	}
	return nil
}

// within runs work on one connection, inside a bracket. If the end is not reached, the connection
// is rolled back or closed: the pool is the application's, and must not get it back changed.
func (s *Store) within(ctx context.Context, bracket sqldialect.Bracket, work func(session) error) error {
	s.locate(ctx)
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	on, ended := session{s, ctx, conn}, false
	defer func() {
		switch {
		case ended:
		case s.dialect.Embedded:
			_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK") // It fails if no transaction is open.
		default:
			discard(conn)
		}
	}()
	if err := on.execAll(bracket.Begin); err != nil {
		return err
	}
	if err := work(on); err != nil {
		return err
	}
	err = on.execAll(bracket.End)
	ended = err == nil
	return err
}

// transact runs work in a short transaction of the forwarder's kind.
func (s *Store) transact(ctx context.Context, work func(session) error) error {
	return s.within(ctx, s.dialect.Transaction, work)
}

const (
	// largeRead is the number of rows from which a bad plan costs more than a transaction.
	largeRead  = 64
	busyPeriod = time.Second
)

func (s *Store) busy() bool { return time.Now().UnixNano() < s.busyUntil.Load() }

// read runs queries that expect about so many rows.
func (s *Store) read(ctx context.Context, rows int, work func(session) error) error {
	if s.dialect.TunesReads && (rows >= largeRead || s.busy()) {
		return s.transact(ctx, work)
	}
	return work(s.pool(ctx))
}
