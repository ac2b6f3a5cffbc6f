package gormplugin

import (
	"context"
	"reflect"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// lookup asks the database about a statement's rows, in the statement's transaction.
// Its methods take one or more entities that share a schema.
type lookup struct{ statement }

// find returns the keys of the entities that have a row, even a soft-deleted one. It locks nothing.
func (l lookup) find(entities []*entity) (idSet, error) {
	return l.existing(l.query(entities[0]).Unscoped(), entities)
}

// lock is like find, but reads the latest rows and locks them.
func (l lookup) lock(entities []*entity) (idSet, error) {
	return l.existing(l.locking(l.query(entities[0]).Unscoped()), entities)
}

// lockVisible is like lock, but sees soft-deleted rows only if the statement does.
func (l lookup) lockVisible(entities []*entity) (idSet, error) {
	return l.existing(l.locking(l.query(entities[0])), entities)
}

// countMatches locks the rows that an update's conditions match, and counts them up to the number of entities.
func (l lookup) countMatches(entities []*entity) (int, error) {
	query := l.query(entities[0])
	where, hasConditions := l.db.Statement.Clauses["WHERE"].Expression.(clause.Where)
	if hasConditions {
		query = query.Where(clause.And(where.Exprs...))
	}
	if !idsOf(l.ctx(), entities)[noID] {
		query = query.Where(keyIn(l.ctx(), entities))
	} else if !hasConditions {
		return 0, nil
	}
	var ones []int
	err := l.locking(query).Select("1").Limit(len(entities)).Find(&ones).Error
	return len(ones), err
}

// firstMatches locks and returns up to two of the rows that the statement's conditions match, with only their keys read.
func (l lookup) firstMatches(row *entity) ([]*entity, error) {
	query := l.query(row)
	if where, ok := l.db.Statement.Clauses["WHERE"].Expression.(clause.Where); ok {
		query = query.Where(clause.And(where.Exprs...))
	}
	rows := reflect.New(reflect.SliceOf(row.schema.ModelType))
	err := l.locking(query).Select(row.schema.PrimaryFieldDBNames).Limit(2).Find(rows.Interface()).Error
	return entitiesOf(rows, row.schema), err
}

// query starts a query on the entity's table.
func (l lookup) query(e *entity) *gorm.DB {
	query := l.db.Session(&gorm.Session{NewDB: true, SkipHooks: true}).Model(reflect.New(e.schema.ModelType).Interface())
	query.Statement.Unscoped = l.db.Statement.Unscoped
	if !e.inCascade {
		query.Statement.Table, query.Statement.TableExpr = l.db.Statement.Table, l.db.Statement.TableExpr
	}
	return query
}

// locking makes a query read the latest rows and lock them, as a write would.
func (l lookup) locking(query *gorm.DB) *gorm.DB {
	if l.db.Name() == "postgres" {
		return query.Clauses(clause.Locking{Strength: "NO KEY UPDATE"})
	}
	return query.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate})
}

// existing returns the keys of the entities whose rows the query finds.
func (l lookup) existing(query *gorm.DB, entities []*entity) (idSet, error) {
	model := entities[0].schema
	rows := reflect.New(reflect.SliceOf(model.ModelType))
	where := clause.Where{Exprs: []clause.Expression{keyIn(l.ctx(), entities)}}
	err := query.Select(model.PrimaryFieldDBNames).Clauses(where).Find(rows.Interface()).Error
	return idsOf(l.ctx(), entitiesOf(rows, model)), err
}

// keyIn returns the condition that matches the entities' rows.
func keyIn(ctx context.Context, entities []*entity) clause.Expression {
	var keys [][]any
	for _, e := range entities {
		if key := e.primaryKey(ctx); key != nil {
			keys = append(keys, key)
		}
	}
	column, values := schema.ToQueryValues(clause.CurrentTable, entities[0].schema.PrimaryFieldDBNames, keys)
	return clause.IN{Column: column, Values: values}
}
