package gormplugin

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// For hands an entity to an update or a delete that would not see it, and limits the statement to its row:
//
//	gorm.G[Order](db, gormplugin.For(&order)).Where("status = ?", "new").Update(ctx, "status", "paid")
func For(entity any) clause.Expression { return handedOver{entity} }

const handedOverClause = "gormbox:for"

// handedOver is the clause that [For] returns. It adds no SQL of its own.
type handedOver struct{ entity any }

func (handedOver) Build(clause.Builder) {}

func (h handedOver) ModifyStatement(stmt *gorm.Statement) {
	if _, err := storesOf(stmt.DB); err != nil {
		_ = stmt.AddError(err)
	}
	stmt.Clauses[handedOverClause] = clause.Clause{Expression: h}
}
