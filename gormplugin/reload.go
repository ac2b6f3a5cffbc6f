package gormplugin

import (
	"reflect"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// A full reload overwrites an entity's unsaved changes, so it drops the events that describe them.

type reloadKey struct{}

type reload struct {
	recorder *outbox.Recorder
	raw      bool // the columns are unknown
}

func beforeQuery(db *gorm.DB) {
	stmt := db.Statement
	if stmt.ReflectValue.Kind() != reflect.Struct || !stmt.ReflectValue.CanAddr() {
		return
	}
	recorder := recorderOf(stmt.ReflectValue)
	if recorder == nil || *recorder == (outbox.Recorder{}) {
		return
	}
	_, hasSelectClause := stmt.Clauses["SELECT"]
	allColumns := len(stmt.Selects) == 0 && !hasSelectClause ||
		len(stmt.Selects) == 1 && (stmt.Selects[0] == "*" || stmt.Selects[0] == stmt.Table+".*")
	if allColumns && !omitsColumns(stmt) {
		stmt.Settings.Store(reloadKey{}, reload{recorder, stmt.SQL.Len() > 0})
	}
}

func omitsColumns(stmt *gorm.Statement) bool {
	for _, name := range stmt.Omits {
		if stmt.Schema == nil {
			return true
		}
		if field := stmt.Schema.LookUpField(name); field != nil && field.DBName != "" {
			return true
		}
	}
	return false
}

func afterQuery(db *gorm.DB, stores storeFinder) {
	found, ok := db.Statement.Settings.LoadAndDelete(reloadKey{})
	if !ok || db.Error != nil || db.RowsAffected == 0 {
		return
	}
	r := found.(reload)
	t, inTransaction := transactionOf(db.Statement.ConnPool, stores)
	if inTransaction {
		for _, c := range t.enclosing(nil) {
			if c.executed && c.holds(&entity{recorder: r.recorder}) {
				return // A hook reloads the entity after its write.
			}
		}
	}
	var dropped []string
	for _, recorded := range journal.Unstored(r.recorder, func(e *entry) bool { return inTransaction && attemptOf(e).ledger == t.ledger }) {
		switch a := attemptOf(recorded); {
		case a.active, a.ledger != nil && !a.inDoubt() && !a.ledger.abandoned():
		case a.inDoubt():
			recorded.Finish(journal.Dropped)
		case r.raw:
			recorded.State, recorded.Attempt = journal.Pending, attempt{write: reloaded}
		default:
			dropped = append(dropped, recorded.Message.EventType)
			recorded.Finish(journal.Dropped)
		}
	}
	if len(dropped) > 0 {
		db.Logger.Warn(db.Statement.Context, "gormbox: reloading a %s dropped %d unsaved events, the first of them %q",
			db.Statement.ReflectValue.Type(), len(dropped), dropped[0])
	}
}
