package gormplugin

import (
	"reflect"
	"slices"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/outbox"
)

// A full reload overwrites an entity's unsaved changes, so it drops the events that describe them.

// reloadKey finds a reload among a statement's settings.
type reloadKey struct{}

// reload is a query that reads all columns into an entity that may have events.
type reload struct {
	recorders []*eventLog
	raw       bool // The SQL is the application's own, so it may have read only some columns.
}

func beforeQuery(db *gorm.DB) {
	stmt := db.Statement
	if stmt.ReflectValue.Kind() != reflect.Struct || !stmt.ReflectValue.CanAddr() {
		return
	}
	var recorders []*eventLog
	for _, path := range recorderPaths(stmt.ReflectValue.Type()) {
		recorder := journal.LogAt[outbox.Message](stmt.ReflectValue, path)
		if recorder != nil && journal.Latest(recorder) != nil {
			recorders = append(recorders, recorder)
		}
	}
	if len(recorders) == 0 {
		return
	}
	_, hasSelectClause := stmt.Clauses["SELECT"]
	allColumns := len(stmt.Selects) == 0 && !hasSelectClause ||
		len(stmt.Selects) == 1 && (stmt.Selects[0] == "*" || stmt.Selects[0] == stmt.Table+".*")
	if allColumns && !omitsColumns(stmt) {
		stmt.Settings.Store(reloadKey{}, reload{recorders, stmt.SQL.Len() > 0})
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
	tx, inTransaction := transactionOf(db.Statement.ConnPool, stores)
	if inTransaction && r.followsOwnWrite(tx.runningWrite(db)) {
		return
	}
	dropped := r.dropEvents(tx.ledger)
	if len(dropped) > 0 {
		db.Logger.Warn(db.Statement.Context, "gormbox: reloading a %s dropped %d unsaved events, the first of them %q",
			db.Statement.ReflectValue.Type(), len(dropped), dropped[0])
	}
}

// followsOwnWrite reports that a hook reloads the entity after its write, so that no unsaved change is lost.
func (r reload) followsOwnWrite(running *write) bool {
	return slices.ContainsFunc(running.entitySets(), func(set *entitySet) bool { return set.executed && slices.ContainsFunc(r.recorders, set.holds) })
}

// dropEvents settles the events that are not staged in current, which may be nil. It returns the names of those that are lost.
func (r reload) dropEvents(current *ledger) (lost []string) {
	var events []*entry
	for _, recorder := range r.recorders {
		events = append(events, journal.Unstored(recorder, current)...)
	}
	for _, event := range events {
		switch {
		case event.Pinned(), event.InOpenTransaction():
			// Its write decides what becomes of it.
		case event.InDoubt():
			event.Drop() // Whether or not it was committed, the entity now agrees with the database.
		case r.raw:
			event.Overwrite()
		default:
			lost = append(lost, event.Message.EventType)
			event.Drop()
		}
	}
	return lost
}
