package inbox

import (
	"fmt"
	"strings"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// table is the inbox's table. It stays in the schema where it was first found,
// whatever SET search_path or USE the application later runs on the pool's connections.
type table struct {
	name  string
	found atomic.Pointer[clause.Table]
}

// searched reports whether the session decides which table the name means.
func (t *table) searched(db *gorm.DB) bool {
	return !strings.Contains(t.name, ".") && (db.Name() == "postgres" || db.Name() == "mysql")
}

// locate returns the table with its schema, or without while it does not exist.
func (t *table) locate(db *gorm.DB) (clause.Table, error) {
	if found := t.found.Load(); found != nil {
		return *found, nil
	}
	if !t.searched(db) {
		return clause.Table{Name: t.name}, nil
	}
	quoted := db.Statement.Quote(t.name)
	query, argument := "SELECT relnamespace::regnamespace::text FROM pg_catalog.pg_class WHERE oid = to_regclass(?)", quoted
	if db.Name() == "mysql" {
		query = "SELECT CONCAT('`', REPLACE(DATABASE(), '`', '``'), '`') FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?"
		argument = strings.Trim(t.name, "`")
	}
	var quotedSchema string
	if err := db.Raw(query, argument).Scan(&quotedSchema).Error; err != nil {
		return clause.Table{}, fmt.Errorf("inbox: find the table %s: %w", t.name, err)
	}
	if quotedSchema == "" {
		return clause.Table{Name: t.name}, nil
	}
	t.found.CompareAndSwap(nil, &clause.Table{Name: quotedSchema + "." + quoted, Raw: true})
	return *t.found.Load(), nil
}
