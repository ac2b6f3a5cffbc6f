package gormplugin

import (
	"slices"
	"strings"

	"gorm.io/gorm/clause"
)

// insertion says what a create does with a row that conflicts with an existing one.
type insertion struct {
	conflict clause.OnConflict
	// upserts: it has an ON CONFLICT clause.
	upserts bool
	// updatesNothing: that clause assigns no column.
	updatesNothing bool
	// maySkip: it can succeed without writing the row.
	maySkip bool
	// mayHitOtherUniqueKey: the conflict can be on a key other than the primary one, and so with another entity's row.
	mayHitOtherUniqueKey bool
}

func insertionOf(s statement) insertion {
	stmt := s.db.Statement
	conflict, upserts := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	insert, _ := stmt.Clauses["INSERT"].Expression.(clause.Insert)
	ignores := strings.Contains(strings.ToUpper(insert.Modifier), "IGNORE")
	updatesNothing := upserts && !conflict.UpdateAll && len(conflict.DoUpdates) == 0
	namesOtherColumn := slices.ContainsFunc(conflict.Columns, func(column clause.Column) bool {
		return !slices.Contains(stmt.Schema.PrimaryFieldDBNames, column.Name)
	})
	return insertion{
		conflict:       conflict,
		upserts:        upserts,
		updatesNothing: updatesNothing,
		maySkip:        conflict.DoNothing || len(conflict.Where.Exprs) > 0 || ignores || updatesNothing,
		// MySQL's ON DUPLICATE KEY covers all unique keys, whatever the clause names.
		mayHitOtherUniqueKey: s.onMySQL() || conflict.OnConstraint != "" || namesOtherColumn,
	}
}
