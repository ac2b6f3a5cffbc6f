package gormplugin

import (
	"fmt"

	"gorm.io/gorm"
)

// verifier learns which of a statement's entities were written, and sets their outcomes.
// It plans before the SQL runs and verifies after. It asks the database only where GORM's row count does not tell.
type verifier struct {
	statement
	entities *entitySet
	// ambiguity, if not nil, says why the outcomes cannot be known. It fails the write only if there are events.
	ambiguity error

	check     outcomeCheck // nil until planned
	returning returningGuard
}

// outcomeCheck sets the entities' outcomes once the SQL has run.
type outcomeCheck func() error

// skip takes the place of plan for a write that has no events, and no hook that could record one.
func (v *verifier) skip() {
	v.ambiguity = fmt.Errorf("%w: a callback recorded an event on a %s after its write; record it before, or in a hook",
		ErrAmbiguous, v.model().Name)
}

// plan chooses the check. conn is the transaction that the SQL will run in.
func (v *verifier) plan(conn gorm.ConnPool) (err error) {
	if v.model() == noModel {
		v.check = v.planByCount()
	}
	if len(v.entities.rows) == 0 {
		return nil
	}
	if v.op == creating {
		v.check, err = v.planCreate(conn)
	} else {
		v.check, err = v.planChange()
	}
	v.returning = guardAgainstReturning(v.statement, v.entities)
	return err
}

func (v *verifier) verify() error {
	if v.check == nil {
		return nil
	}
	v.returning.restore()
	if key := v.keyInMap(); key != nil {
		for _, e := range v.entities.all {
			e.key = key
		}
	}
	err := v.check()
	v.entities.passOverStrangers(v.ctx())
	return err
}

// planChange covers updates and deletes.
func (v *verifier) planChange() (outcomeCheck, error) {
	rows := v.entities.rows
	expected := len(idsOf(v.ctx(), rows))
	mayWriteOtherRows := !idsOf(v.ctx(), rows)[noID] && (v.hasOr() || v.entities.keyInValues && !v.assignsKey())
	if mayWriteOtherRows || v.countsOnlyChanges() && expected > 1 {
		// Count first: afterwards the rows may no longer meet the conditions.
		matched, err := lookup{v.statement}.countMatches(rows)
		return func() error {
			if matched == 0 && v.db.RowsAffected > 0 {
				v.entities.passOverAll()
			}
			return v.concludeChange(matched, expected)
		}, err
	}
	return func() error {
		matched, err := v.matchedRows()
		if err != nil {
			return err
		}
		return v.concludeChange(matched, expected)
	}, nil
}

// countsOnlyChanges reports that RowsAffected leaves out rows that matched but had the new values already.
func (v *verifier) countsOnlyChanges() bool { return v.onMySQL() && v.op == updating }

// matchedRows returns how many rows an update or a delete has matched.
func (v *verifier) matchedRows() (int, error) {
	stmt := v.db.Statement
	if stmt.SQL.Len() == 0 { // GORM had nothing to set, and sent no SQL.
		return lookup{v.statement}.countMatches(v.entities.rows)
	}
	if v.db.RowsAffected != 0 || !v.countsOnlyChanges() {
		return int(v.db.RowsAffected), nil
	}
	matched, err := lookup{v.statement}.countMatches(v.entities.rows)
	if err != nil || matched == 0 {
		return matched, err
	}
	return matched, v.updateAgain()
}

// updateAgain repeats an update whose row is locked now, as that row may have come to match only after the first run.
func (v *verifier) updateAgain() error {
	stmt := v.db.Statement
	result, err := stmt.ConnPool.ExecContext(v.ctx(), stmt.SQL.String(), stmt.Vars...)
	if err == nil {
		v.db.RowsAffected, err = result.RowsAffected()
	}
	return err
}

// concludeChange accepts all rows or none, as a count does not say which ones matched.
func (v *verifier) concludeChange(matched, expected int) error {
	if matched == 0 {
		return nil
	}
	v.entities.markWritten()
	if expected > 1 && matched != expected {
		return fmt.Errorf("%w: the %s of %d %s entities matched %d rows; write them one by one",
			ErrAmbiguous, v.op, expected, v.db.Statement.Schema.Name, matched)
	}
	return nil
}

func (v *verifier) planCreate(conn gorm.ConnPool) (check outcomeCheck, err error) {
	model, insert := v.db.Statement.Schema.Name, insertionOf(v.statement)
	batch := len(v.entities.rows) > 1
	mysqlUpsert := v.onMySQL() && insert.upserts
	// For an association GORM inserts the new rows, and at most links the others.
	onlyLinksExisting := v.savesAssociation() && !v.db.FullSaveAssociations
	_, bySave := v.db.Get("gorm:update_track_time")

	switch {
	case onlyLinksExisting && mysqlUpsert:
		return v.planMySQLAssociation(conn, insert)
	case onlyLinksExisting:
		insert.mayHitOtherUniqueKey = insert.mayHitOtherUniqueKey || insert.conflict.DoNothing
		_, err = v.passOverExisting()
	case insert.maySkip && batch:
		v.ambiguity = fmt.Errorf("%w: this batch of %s may skip rows; create the entities that have events one by one", ErrAmbiguous, model)
	case mysqlUpsert && insert.updatesNothing:
		return v.planMySQLSkip(conn, insert)
	case insert.maySkip:
		return v.checkRowsAffected, nil
	case mysqlUpsert && batch && !bySave && idsOf(v.ctx(), v.entities.rows)[noID]:
		v.ambiguity = fmt.Errorf("%w: MySQL does not say which keys a batch upsert of %s generates; "+
			"set the keys, or upsert the entities that have events one by one", ErrAmbiguous, model)
	}
	if insert.upserts && insert.mayHitOtherUniqueKey {
		return v.checkOwnRows, err
	}
	return func() error {
		v.entities.markWritten()
		return nil
	}, err
}

// checkRowsAffected covers the create of one row that may be skipped.
func (v *verifier) checkRowsAffected() error {
	if v.db.RowsAffected > 0 {
		v.entities.markWritten()
	}
	return nil
}

// checkOwnRows makes sure that an upsert has left every entity with a row under its own primary key.
func (v *verifier) checkOwnRows() error {
	v.entities.markWritten()
	stmt, rows := v.db.Statement, v.entities.rows
	_, returns := stmt.Clauses["RETURNING"]
	insertedOne := v.onMySQL() && len(rows) == 1 && !returns && v.db.RowsAffected == 1 // An update would count as two.
	if insertedOne || len(stmt.Schema.PrimaryFields) == 0 || !v.entities.anyWritten() {
		return nil
	}
	found, err := lookup{v.statement}.lock(rows)
	if err == nil && v.ambiguity == nil && len(found) != len(idsOf(v.ctx(), rows)) {
		v.ambiguity = v.otherUniqueKeyError()
	}
	return err
}

// planMySQLSkip covers one row that is skipped on a conflict.
func (v *verifier) planMySQLSkip(conn gorm.ConnPool, insert insertion) (outcomeCheck, error) {
	counter, err := countConflicts(v.db.Statement, conn, insert.conflict)
	return func() error {
		conflicts, err := counter.read()
		if conflicts == 0 {
			v.entities.markWritten()
		}
		return err
	}, err
}

// planMySQLAssociation expects a conflict for each row that is there already. Any further one is on another unique key.
func (v *verifier) planMySQLAssociation(conn gorm.ConnPool, insert insertion) (outcomeCheck, error) {
	existing, err := v.passOverExisting()
	if err != nil {
		return nil, err
	}
	counter, err := countConflicts(v.db.Statement, conn, insert.conflict)
	return func() error {
		v.entities.markWritten()
		conflicts, err := counter.read()
		if conflicts > existing {
			v.ambiguity = v.otherUniqueKeyError()
		}
		return err
	}, err
}

// passOverExisting leaves out the entities whose rows are there already, and counts those rows.
func (v *verifier) passOverExisting() (int, error) {
	rows := v.entities.rows
	ids := idsOf(v.ctx(), rows)
	delete(ids, noID)
	if len(ids) == 0 {
		return 0, nil
	}
	// A lock on a missing row would be a gap lock, and invite deadlocks.
	found, err := lookup{v.statement}.find(rows)
	for id := range found {
		if !ids[id] {
			v.ambiguity = fmt.Errorf("%w: the database spells the key %q of a %s differently; load the entity first",
				ErrAmbiguous, id, rows[0].schema.Name)
		}
	}
	for _, e := range v.entities.all {
		if found[e.id(v.ctx())] {
			e.outcome = passedOver
		}
	}
	return len(found), err
}

func (v *verifier) otherUniqueKeyError() error {
	return fmt.Errorf("%w: a %s conflicts with another row on a unique key; load that row and update it",
		ErrAmbiguous, v.entities.rows[0].schema.Name)
}
