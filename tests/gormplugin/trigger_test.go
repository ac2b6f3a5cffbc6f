package gormplugin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/tests/testenv"
)

// addTrigger has each such change of a table store an event of order 1.
func addTrigger(a *app, change, table, event string) {
	insert := fmt.Sprintf("INSERT INTO outbox_events (aggregate_type, aggregate_id, event_type, payload) VALUES ('orders', '1', '%s', '')", event)
	action := map[testenv.Kind]string{testenv.Postgres: "EXECUTE FUNCTION " + event + "()", testenv.SQLite: "BEGIN " + insert + "; END"}[a.kind]
	if a.kind == testenv.Postgres {
		a.ok(a.db.Exec("CREATE FUNCTION " + event + "() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " + insert + "; RETURN NULL; END$$"))
	} else if a.onMySQL() {
		action = insert
	}
	a.ok(a.db.Exec(fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW %s", event, change, table, action)))
}

func TestATriggersEventsFollowThoseOfEarlierWrites(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a := newApp(t, d, open(t, d, "default"))
		addTrigger(a, "INSERT", "items", "line_added")
		addTrigger(a, "UPDATE", "orders", "updated")
		addTrigger(a, "DELETE", "orders", "deleted")
		require.NoError(t, a.db.Transaction(func(tx *gorm.DB) error {
			order := &Order{ID: 1}
			a.ok(tx.Create(with(order, "created")))
			a.ok(tx.Create(&Item{OrderID: 1}))
			a.ok(tx.Model(with(order, "paid")).Update("status", "paid"))
			a.ok(tx.Model(&Order{}).Where("status = 'paid'").Update("status", "sent"))
			a.ok(tx.Create(with(&Order{ID: 2}, "another")))
			return tx.Unscoped().Delete(order).Error
		}))
		a.stored("created", "line_added", "updated", "paid", "updated", "another", "deleted")
	})
}
