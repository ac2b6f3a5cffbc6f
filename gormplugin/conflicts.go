package gormplugin

import (
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// conflictCounter has a MySQL upsert count the rows that it does not insert, in a session variable.
// RowsAffected will not do: with clientFoundRows or MariaDB's RETURNING, it counts those rows as inserted.
type conflictCounter struct {
	stmt     *gorm.Statement
	conn     gorm.ConnPool
	original clause.Clause
}

// countConflicts adds the counting to an upsert that is about to run on conn.
func countConflicts(stmt *gorm.Statement, conn gorm.ConnPool, conflict clause.OnConflict) (conflictCounter, error) {
	counter := conflictCounter{stmt: stmt, conn: conn, original: stmt.Clauses["ON CONFLICT"]}
	// The assignment sets a column to itself. Any column will do.
	column := clause.Column{Name: slices.Concat(stmt.Schema.PrimaryFieldDBNames, stmt.Schema.DBNames)[0]}
	conflict.DoUpdates = append(slices.Clip(conflict.DoUpdates), clause.Assignment{
		Column: column, Value: gorm.Expr("IF(@gormbox_conflicts := @gormbox_conflicts + 1, ?, ?)", column, column),
	})
	stmt.AddClause(conflict)
	_, err := conn.ExecContext(stmt.Context, "SET @gormbox_conflicts = 0")
	return counter, err
}

// read returns the count once the upsert has run, and takes the counting out of the statement.
func (c conflictCounter) read() (conflicts int, err error) {
	c.stmt.Clauses["ON CONFLICT"] = c.original
	err = c.conn.QueryRowContext(c.stmt.Context, "SELECT @gormbox_conflicts").Scan(&conflicts)
	return conflicts, err
}
