package gormplugin

import (
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm/clause"
)

// planVerification works out, before the statement, how to learn which entities it wrote.
func (c *call) planVerification() (err error) {
	if len(c.rows) == 0 {
		return nil
	}
	var verify func() error
	if c.op == creating {
		verify, err = c.planCreate()
	} else {
		verify, err = c.planChange()
	}
	restore := c.guardAgainstReturning()
	c.verify = func() error {
		restore()
		return verify()
	}
	return err
}

// conclude sets the outcome of all the statement's entities, except those that it passed over.
func (c *call) conclude(matched bool) {
	for _, e := range c.entities {
		if matched && e.outcome == missed {
			e.outcome = written
		}
	}
}

func (c *call) onMySQL() bool { return c.db.Name() == "mysql" }

// planChange covers updates and deletes.
func (c *call) planChange() (verify func() error, err error) {
	stmt, expected, matched := c.db.Statement, len(c.ids(c.rows)), -1
	// MySQL counts the rows that an update changed, not those that it matched.
	countsChanges := c.onMySQL() && c.op == updating
	if countsChanges && expected > 1 {
		matched, err = c.countMatches()
	}
	return func() (err error) {
		switch hadNothingToSet := stmt.SQL.Len() == 0; {
		case matched >= 0:
		case hadNothingToSet:
			matched, err = c.countMatches()
		case countsChanges && c.db.RowsAffected == 0:
			if matched, err = c.countMatches(); err == nil && matched > 0 {
				err = c.repeatUpdate()
			}
		default:
			matched = int(c.db.RowsAffected)
		}
		if err == nil && expected > 1 && matched != 0 && matched != expected {
			err = fmt.Errorf("%w: the %s of %d %s entities matched %d rows; write them one by one",
				ErrAmbiguous, c.op, expected, stmt.Schema.Name, matched)
		}
		c.conclude(matched > 0)
		return err
	}, err
}

// repeatUpdate covers a row that came to match between the update and the probe that locked it.
func (c *call) repeatUpdate() error {
	stmt := c.db.Statement
	result, err := stmt.ConnPool.ExecContext(c.ctx(), stmt.SQL.String(), stmt.Vars...)
	if err == nil {
		c.db.RowsAffected, err = result.RowsAffected()
	}
	return err
}

// savesAssociation reports a create that GORM runs for an entity's associations.
func (c *call) savesAssociation() bool {
	_, nested := c.db.Get("gorm:saved_association_map")
	return nested && c.op == creating && c.db.DisableNestedTransaction
}

func (c *call) planCreate() (verify func() error, err error) {
	stmt := c.db.Statement
	conflict, upserts := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	insert, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	maySkip := conflict.DoNothing || len(conflict.Where.Exprs) > 0 || strings.Contains(strings.ToUpper(insert.Modifier), "IGNORE") ||
		upserts && !conflict.UpdateAll && len(conflict.DoUpdates) == 0
	_, bySave := c.db.Get("gorm:update_track_time")
	association, batch, generatesKeys := c.savesAssociation(), len(c.rows) > 1, c.ids(c.rows)[""]
	// A conflict on another unique key updates a row that is not the entity's.
	mayStray := c.onMySQL() || conflict.OnConstraint != "" || slices.ContainsFunc(conflict.Columns, func(column clause.Column) bool {
		return !slices.Contains(stmt.Schema.PrimaryFieldDBNames, column.Name)
	})

	switch {
	case association && !c.db.FullSaveAssociations: // GORM inserts new rows, and at most links the others.
		if c.onMySQL() && upserts {
			return c.planMySQLAssociation(conflict)
		}
		mayStray = mayStray || conflict.DoNothing
		err = c.passOverExisting()
	case maySkip && batch:
		c.unverifiable = fmt.Errorf("%w: this batch of %s may skip rows; create the entities that have events one by one",
			ErrAmbiguous, stmt.Schema.Name)
	case maySkip && upserts && c.onMySQL() && len(conflict.DoUpdates) == 0 && !conflict.UpdateAll:
		conflicts, err := c.countConflicts(conflict)
		return func() error {
			n, err := conflicts()
			c.conclude(n == 0)
			return err
		}, err
	case maySkip:
		return func() error { c.conclude(c.db.RowsAffected > 0); return nil }, nil
	case upserts && batch && generatesKeys && c.onMySQL() && !bySave:
		c.unverifiable = fmt.Errorf("%w: MySQL does not say which keys a batch upsert of %s generates; "+
			"set the keys, or upsert the entities that have events one by one", ErrAmbiguous, stmt.Schema.Name)
	}
	return func() error {
		c.conclude(true)
		_, returns := stmt.Clauses["RETURNING"]
		insertedOne := c.onMySQL() && !batch && !returns && c.db.RowsAffected == 1
		if !upserts || !mayStray || insertedOne || len(stmt.Schema.PrimaryFields) == 0 ||
			!slices.ContainsFunc(c.entities, func(e *entity) bool { return e.outcome == written }) {
			return nil
		}
		return c.requireRows()
	}, err
}

// planMySQLAssociation expects a conflict for each row that is there already. Any other is on some unique key.
func (c *call) planMySQLAssociation(conflict clause.OnConflict) (verify func() error, err error) {
	if err := c.passOverExisting(); err != nil {
		return nil, err
	}
	conflicts, err := c.countConflicts(conflict)
	return func() error {
		c.conclude(true)
		n, err := conflicts()
		if n > c.existingRows {
			c.unverifiable = c.strayError()
		}
		return err
	}, err
}

// passOverExisting leaves out the entities whose rows are there already.
func (c *call) passOverExisting() error {
	ids := c.ids(c.rows)
	if delete(ids, ""); len(ids) == 0 {
		return nil
	}
	// A lock on a missing row would be a gap lock, and invite deadlocks.
	found, err := c.existing(c.probe(c.rows[0]).Unscoped(), c.rows)
	c.existingRows = len(found)
	for id := range found {
		if !ids[id] {
			c.unverifiable = fmt.Errorf("%w: the database spells the key %q of a %s differently; load the entity first",
				ErrAmbiguous, id, c.rows[0].schema.Name)
		}
	}
	for _, e := range c.entities {
		if found[e.id(c.ctx())] {
			e.outcome = passedOver
		}
	}
	return err
}

// requireRows checks that every entity of an upsert has a row under its own key.
func (c *call) requireRows() error {
	found, err := c.existing(c.locking(c.probe(c.rows[0]).Unscoped()), c.rows)
	if err == nil && c.unverifiable == nil && len(found) != len(c.ids(c.rows)) {
		c.unverifiable = c.strayError()
	}
	return err
}

func (c *call) strayError() error {
	return fmt.Errorf("%w: a %s conflicts with another row on a unique key; load that row and update it", ErrAmbiguous, c.rows[0].schema.Name)
}
