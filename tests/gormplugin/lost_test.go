package gormplugin_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// lossReport is a test that keeps its errors.
type lossReport struct {
	testing.TB
	end  func()
	text string
}

func (r *lossReport) Cleanup(end func())                { r.end = end }
func (r *lossReport) Errorf(format string, args ...any) { r.text += fmt.Sprintf(format, args...) }

func TestEventsThatNoWriteTookAreReported(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		a, report := newApp(t, d, open(t, d, "default")), &lossReport{TB: t}
		outboxtest.FailOnLostEvents(report)
		missing, taken := uint(1000), a.existing().ID

		a.ok(a.db.Model(with(&Order{ID: missing}, "lost by Update")).Update("status", "paid"))
		a.ok(a.db.Delete(with(&Order{ID: missing}, "lost by Delete")))
		a.ok(a.db.Clauses(clause.OnConflict{DoNothing: true}).Create(with(&Order{ID: taken}, "lost by DoNothing")))
		a.ok(a.handing(with(&keyedPurchase{}, "lost by Exec")).Exec("UPDATE orders SET status = 'paid' WHERE id = ?", missing))
		a.ok(a.db.Raw("SELECT * FROM orders").Find(with(&Order{}, "lost by a raw query")))
		retried := with(&Order{ID: taken}, "lost by a retry")
		a.Error(a.db.Create(retried).Error)
		a.ok(a.db.Clauses(clause.OnConflict{DoNothing: true}).Create(retried))

		a.ok(a.db.Save(with(&Order{ID: missing + 1}, "kept by Save's second statement")))
		a.Error(a.db.Create(with(&Order{ID: taken}, "kept quiet, as the write failed")).Error)
		a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Create(with(&Order{}, "kept quiet after a rollback")) })
		stale := &Order{}
		a.undone(func(tx *gorm.DB) *gorm.DB { return tx.Create(with(stale, "kept quiet when undone")) })
		a.Error(a.db.Save(with(stale, "kept quiet, as the write was refused")).Error)
		cleared := with(&Order{ID: missing}, "kept quiet by ClearEvents")
		a.ok(a.db.Delete(cleared))
		cleared.ClearEvents()

		report.end()
		for _, cause := range []string{"Update", "Delete", "DoNothing", "Exec", "a raw query", "a retry"} {
			a.Contains(report.text, `"lost by `+cause)
		}
		a.NotContains(report.text, `"kept`)
	})
}
