package dialects_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestAppendRecordedAfterARollbackToASavepoint(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, entity := d.Outbox(t), &outbox.Recorder{}
		tx, err := o.DB.Begin()
		require.NoError(t, err)
		for _, step := range []string{"SAVEPOINT a", "first", "ROLLBACK TO SAVEPOINT a", "", "second", ""} {
			if strings.Contains(step, "SAVEPOINT") {
				_, err := tx.Exec(step)
				require.NoError(t, err)
				continue
			}
			if step != "" {
				entity.Record(outbox.Raw{Name: step}, outbox.Aggregate("orders", "1"))
			}
			require.NoError(t, o.AppendRecorded(t.Context(), tx, entity))
		}
		require.NoError(t, tx.Commit())
		stored, err := storeaccess.Of(o).Peek(t.Context(), o.DB)
		require.NoError(t, err)
		require.Len(t, stored, 2)
		require.Equal(t, []string{"first", "second"}, []string{stored[0].EventType, stored[1].EventType})
	})
}
