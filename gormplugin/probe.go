package gormplugin

import (
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// A probe asks the database what a statement's result does not tell.

// keyIn matches the rows of entities, which share a schema.
func (c *call) keyIn(entities []*entity) clause.Expression {
	var keys [][]any
	for _, e := range entities {
		if key := e.primaryKey(c.ctx()); key != nil {
			keys = append(keys, key)
		}
	}
	column, values := schema.ToQueryValues(clause.CurrentTable, entities[0].schema.PrimaryFieldDBNames, keys)
	return clause.IN{Column: column, Values: values}
}

// ids returns the distinct primary keys of entities. "" stands for those that are not set.
func (c *call) ids(entities []*entity) map[string]bool {
	ids := make(map[string]bool, len(entities))
	for _, e := range entities {
		ids[e.id(c.ctx())] = true
	}
	return ids
}

// probe returns a query on the table of like, in the call's transaction.
func (c *call) probe(like *entity) *gorm.DB {
	query := c.db.Session(&gorm.Session{NewDB: true, SkipHooks: true}).Model(reflect.New(like.schema.ModelType).Interface())
	query.Statement.Unscoped = c.db.Statement.Unscoped
	if !like.inCascade {
		query.Statement.Table, query.Statement.TableExpr = c.db.Statement.Table, c.db.Statement.TableExpr
	}
	return query
}

// locking makes a probe read the latest rows and lock them, as a write would.
func (c *call) locking(query *gorm.DB) *gorm.DB {
	if c.db.Name() == "postgres" {
		return query.Clauses(clause.Locking{Strength: "NO KEY UPDATE"})
	}
	return query.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate})
}

// existing returns the primary keys of the entities whose rows the query finds.
func (c *call) existing(query *gorm.DB, entities []*entity) (map[string]bool, error) {
	of := entities[0].schema
	rows := reflect.New(reflect.SliceOf(of.ModelType))
	err := query.Select(of.PrimaryFieldDBNames).Clauses(clause.Where{Exprs: []clause.Expression{c.keyIn(entities)}}).Find(rows.Interface()).Error
	return c.ids(entitiesOf(rows, of)), err
}

// countMatches locks the rows that an update's conditions match, and counts them up to the number of entities.
func (c *call) countMatches() (int, error) {
	query := c.probe(c.rows[0])
	where, hasConditions := c.db.Statement.Clauses["WHERE"].Expression.(clause.Where)
	if hasConditions {
		query = query.Where(clause.And(where.Exprs...))
	}
	if !c.ids(c.rows)[""] {
		query = query.Where(c.keyIn(c.rows))
	} else if !hasConditions {
		return 0, nil
	}
	var ones []int
	err := c.locking(query).Select("1").Limit(len(c.rows)).Find(&ones).Error
	return len(ones), err
}

// countConflicts has a MySQL upsert count the rows that it does not insert, and returns a function that
// reads the count. RowsAffected will not do: clientFoundRows and MariaDB's RETURNING count those rows too.
func (c *call) countConflicts(conflict clause.OnConflict) (count func() (int, error), err error) {
	stmt := c.db.Statement
	column := clause.Column{Name: slices.Concat(stmt.Schema.PrimaryFieldDBNames, stmt.Schema.DBNames)[0]}
	original := stmt.Clauses["ON CONFLICT"]
	conflict.DoUpdates = append(slices.Clip(conflict.DoUpdates), clause.Assignment{
		Column: column, Value: gorm.Expr("IF(@gormbox_conflicts := @gormbox_conflicts + 1, ?, ?)", column, column),
	})
	stmt.AddClause(conflict)
	_, err = c.tx.conn.ExecContext(c.ctx(), "SET @gormbox_conflicts = 0")
	return func() (n int, err error) {
		stmt.Clauses["ON CONFLICT"] = original
		err = c.tx.conn.QueryRowContext(c.ctx(), "SELECT @gormbox_conflicts").Scan(&n)
		return n, err
	}, err
}
