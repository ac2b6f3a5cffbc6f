package gormplugin

import (
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// An Exec, or a write without a model, has events only through For. Its row count is all that tells its outcome.

// startExec runs the first half of a call for an Exec.
func (w writer) startExec(db *gorm.DB) {
	if db.Error != nil || len(handoversOf(db.Statement)) == 0 {
		return
	}
	if _, _, isSavepoint := parseSavepoint(db.Statement.SQL.String()); !isSavepoint {
		w.start(db)
		withCall((*call).beforeWrite)(db)
	}
}

// finishExec runs the second half.
func (w writer) finishExec(db *gorm.DB) {
	if callOf(db) != nil {
		withCall((*call).afterWrite)(db)
		w.finish(db)
	}
}

// refuseRawWrite fails a write such as Raw("UPDATE … RETURNING …").Scan, if For has handed it events.
// Its rows are read after the callbacks have ended.
func refuseRawWrite(db *gorm.DB) {
	s := statement{db, executing}
	if handoversOf(db.Statement).haveEvents(s) && s.proceeds() && outlineOf(db.Statement.SQL.String()).writeVerb().text != "" {
		_ = db.AddError(uncountedError())
	}
}

func uncountedError() error {
	return fmt.Errorf("%w: this statement does not say whether it wrote a row; run it in a transaction without For, and then call EmitRecorded", ErrAmbiguous)
}

// planByCount covers a statement without a model.
func (v *verifier) planByCount() outcomeCheck {
	stmt := v.db.Statement
	if v.op == executing && outlineOf(stmt.SQL.String()).writeVerb().text == "" {
		v.ambiguity = uncountedError()
	}
	return func() error {
		if v.db.RowsAffected > 0 || !v.onMySQL() {
			return v.checkRowsAffected()
		}
		// MySQL does not count a row that had the new values already.
		words := outlineOf(stmt.SQL.String())
		conflict, _ := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
		if words.writeVerb().text == "UPDATE" {
			return v.checkMatch()
		}
		if words.first("DUPLICATE").text != "" && !conflict.DoNothing {
			v.ambiguity = uncountedError()
		}
		return nil
	}
}

// checkMatch asks MySQL whether an UPDATE that changed nothing matches a row.
func (v *verifier) checkMatch() error {
	stmt := v.db.Statement
	query, vars := matchQuery(stmt.SQL.String(), stmt.Vars)
	rows, err := stmt.ConnPool.QueryContext(v.ctx(), query, vars...)
	if err != nil {
		return fmt.Errorf("%w: %w", uncountedError(), err)
	}
	matches := rows.Next()
	_ = rows.Close() // Err reports its failure.
	if !matches || rows.Err() != nil {
		return rows.Err()
	}
	v.entities.markWritten()
	return v.updateAgain()
}
