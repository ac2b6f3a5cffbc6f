package gormplugin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// gorm.G[T].Set(clause.Association{…}) writes through new statements, which lack its For. The statement that
// has the For is only their origin or their subquery. So that one fails, and its error is passed on.

var errAssociationSet = fmt.Errorf("%w: a Set with a clause.Association cannot store the events of For; "+
	"run it in a transaction without For, and then save the entity or call EmitRecorded", ErrAmbiguous)

func refuseAssociationSet(stmt *gorm.Statement) {
	_ = stmt.AddError(errAssociationSet)
	stmt.ConnPool = refusingPool{stmt.ConnPool}
}

// refusingPool begins no transaction. GORM would begin one in spite of the error, and leave it open.
type refusingPool struct{ gorm.ConnPool }

func (refusingPool) BeginTx(context.Context, *sql.TxOptions) (gorm.ConnPool, error) {
	return (*watchedTx)(nil), errAssociationSet
}

// inheritRefusal fails a write that has a refused statement as a subquery, whose error GORM ignores.
func inheritRefusal(db *gorm.DB) {
	where, _ := db.Statement.Clauses["WHERE"].Expression.(clause.Where)
	for _, condition := range where.Exprs {
		expr, _ := condition.(clause.Expr)
		for _, value := range expr.Vars {
			if subquery, ok := value.(*gorm.DB); ok && errors.Is(subquery.Error, errAssociationSet) {
				_ = db.AddError(errAssociationSet)
			}
		}
	}
}
