package gormplugin_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/tests/testenv"
)

// A write with events has the pool's only connection when one without starts to prepare the same SQL.
func TestPrepareStmtWithoutDefaultTransactionsDoesNotHang(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		open(t, d, "default")
		db := d.Gorm(t, gorm.Config{PrepareStmt: true, SkipDefaultTransaction: true})
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		pool, err := db.DB()
		require.NoError(t, err)
		pool.SetMaxOpenConns(1)
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		db = db.WithContext(ctx)

		var plain errgroup.Group
		var first sync.Once
		require.NoError(t, db.Callback().Create().Before("gorm:create").Register("test:meet", func(tx *gorm.DB) {
			if _, inTransaction := tx.Statement.ConnPool.(gorm.TxCommitter); inTransaction {
				first.Do(func() {
					waits := pool.Stats().WaitCount
					plain.Go(func() error { return db.Create(&Item{}).Error })
					testenv.Eventually(t, "the other write waits", func() bool { return pool.Stats().WaitCount > waits })
				})
			}
		}))
		require.NoError(t, db.Create(with(&Item{}, "a")).Error)
		require.NoError(t, plain.Wait())
		require.Equal(t, []string{"a"}, storedNames(t, db))
	})
}
