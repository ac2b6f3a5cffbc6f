package gormplugin

import (
	"slices"

	"github.com/gormbox/gormbox/internal/journal"
	"github.com/gormbox/gormbox/internal/storeaccess"
)

// adoptStored takes from the write the events that its transaction holds already, as after AppendRecorded.
// It asks the outbox, as a rollback to a savepoint may have removed them. For another transaction's events
// that would tell nothing: one that is missing may have been delivered.
func (c *call) adoptStored() error {
	for _, e := range c.entities.all {
		events := slices.DeleteFunc(c.eventsOf(e), func(event *entry) bool { return !c.tx.mayHold(event) })
		if len(events) == 0 {
			continue
		}
		// A write takes all of an entity's events, so the newest answers for the others.
		newest := events[len(events)-1]
		stored, err := storeaccess.Of(c.tx.store).Holds(c.ctx(), c.tx.conn, newest.Message.ID)
		if err != nil {
			return err
		}
		if stored {
			c.tx.adopt(events)
		}
	}
	return nil
}

// mayHold reports an event in doubt that is on this *sql.Tx, or on a transaction that cannot be told from this one.
func (t transaction) mayHold(event *entry) bool {
	if !event.InDoubt() || event.Transaction().Handle() != t.Handle() {
		return false
	}
	return t.CallerOwned() || t.Handle() != journal.Handle{}
}
