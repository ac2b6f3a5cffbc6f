package inbox_test

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// deadlock has two handlers lock two rows in opposite orders between their two writes, and ignore the error.
func deadlock(t *testing.T, lock func(tx *gorm.DB, id int)) app {
	a := newApp(t, testenv.NewDatabase(t, testenv.MySQL))
	require.NoError(t, a.db.Create([]effect{{ID: 1, Order: "lock"}, {ID: 2, Order: "lock"}}).Error)
	var calls, locked atomic.Int64
	a.consume(inbox.ConsumerConfig{MaxAttempts: 1}, func(ctx context.Context, tx *gorm.DB, event changed) error {
		err := record(ctx, tx, changed{N: -1})
		if call := int(calls.Add(1)); call <= 2 {
			lock(tx, call)
			locked.Add(1)
			testenv.Eventually(t, "both have a lock", func() bool { return locked.Load() == 2 })
			lock(tx, 3-call)
		}
		return cmp.Or(err, record(ctx, tx, event))
	})
	a.forward()
	a.send(2, 1)
	return a
}

const lockEffect = "SELECT n FROM effects WHERE id = ? FOR UPDATE"

func TestADeadlockThatTheHandlerIgnoresCommitsNothing(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]func(*gorm.DB, int){
		"Exec": func(tx *gorm.DB, id int) { tx.Exec("UPDATE effects SET n = n WHERE id = ?", id) },
		"Scan": func(tx *gorm.DB, id int) { tx.Raw(lockEffect, id).Scan(new(int)) },
		"Row":  func(tx *gorm.DB, id int) { _ = tx.Raw(lockEffect, id).Row().Scan(new(int)) },
	} {
		t.Run(name, func(t *testing.T) {
			deadlock(t, lock).awaitEffects(map[string][]int{"lock": {0, 0}, "0": {-1, 0}, "1": {-1, 0}})
		})
	}
}

func TestADeadlockThatNobodySeesMakesADeadLetter(t *testing.T) {
	t.Parallel()
	a := deadlock(t, func(tx *gorm.DB, id int) {
		if raw, err := gormplugin.SQLTx(tx); err == nil {
			_, _ = raw.Exec("UPDATE effects SET n = n WHERE id = ?", id)
		}
	})
	require.Contains(t, a.awaitError(outbox.Dead, ""), "its later writes have committed alone")
}

func TestAHandlerCannotEndItsTransactionUnnoticed(t *testing.T) {
	eachApp(t, func(t *testing.T, a app) {
		type mistake struct {
			make    func(*gorm.DB) error
			cause   string
			effects []int
		}
		mistakes := map[string]mistake{
			"Commit":   {func(tx *gorm.DB) error { return tx.Session(&gorm.Session{}).Commit().Error }, "must not begin, commit or roll back", nil},
			"Rollback": {func(tx *gorm.DB) error { tx.Session(&gorm.Session{}).Rollback(); return nil }, "must not begin, commit or roll back", nil},
			"COMMIT":   {func(tx *gorm.DB) error { return cmp.Or(tx.Exec("COMMIT").Error, errHandler) }, "had been committed", []int{-1}},
			"ROLLBACK": {func(tx *gorm.DB) error { return tx.Exec("ROLLBACK").Error }, "committed alone", []int{0}},
		}
		slow := map[testenv.Kind]string{testenv.Postgres: "SELECT pg_sleep(3)", testenv.MySQL: "DO SLEEP(3)"}[a.d.Kind]
		if slow != "" {
			mistakes["own timeout"] = mistake{func(tx *gorm.DB) error {
				ctx, cancel := context.WithTimeout(tx.Statement.Context, 200*time.Millisecond)
				defer cancel()
				return tx.WithContext(ctx).Exec(slow).Error
			}, "deadline exceeded", nil}
		}
		a.consume(inbox.ConsumerConfig{MaxAttempts: 1}, func(ctx context.Context, tx *gorm.DB, event changed) error {
			if err := cmp.Or(record(ctx, tx, changed{N: -1}), mistakes[inbox.MessageOf(ctx).Key.ID].make(tx)); err != nil {
				return err
			}
			return record(ctx, tx, event)
		})
		a.forward()
		for key, m := range mistakes {
			require.NoError(t, a.Put(t.Context(), testenv.Event(key, "{}")))
			require.Contains(t, a.awaitError(outbox.Dead, key), m.cause, key)
			require.Equal(t, m.effects, a.effects()[key], key)
		}
	})
}
