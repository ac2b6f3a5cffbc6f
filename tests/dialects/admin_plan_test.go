package dialects_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestAnIDIsFoundByItsIndexWithoutStatistics(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	o := testenv.NewDatabase(t, testenv.Postgres).Outbox(t)
	o.DB.SetMaxOpenConns(1) // A connection can flush only its own counters.
	id := uuid.NewString()
	_, err := o.DB.Exec("ALTER TABLE outbox_delivered SET (autovacuum_enabled = off)")
	require.NoError(t, err)
	_, err = o.DB.Exec(`INSERT INTO outbox_delivered (seq, id, aggregate_type, aggregate_id, event_type, topic, content_type,
			payload, key_hash, size, unordered, replayed, occurred_at, created_at, processed_at)
		SELECT n, CASE WHEN n = 7 THEN $1::uuid ELSE gen_random_uuid() END, 'orders', n, 'changed', '', '', '{}', 0, 2, FALSE, FALSE, NOW(), NOW(), NOW()
		FROM generate_series(1, $2::int) n`, id, rows)
	require.NoError(t, err)

	for text, want := range map[string]int{id: 1, uuid.NewString(): 0} {
		filter := outbox.Filter{State: outbox.Delivered, ID: text, NewestFirst: true}
		page, err := o.List(t.Context(), filter, 0, 20)
		require.NoError(t, err)
		require.Len(t, page.Entries, want)
		selected, err := o.Select(t.Context(), filter, 20)
		require.NoError(t, err)
		require.Len(t, selected, want)
	}

	_, err = o.DB.Exec("SELECT pg_stat_force_next_flush()")
	require.NoError(t, err)
	var read int
	require.NoError(t, o.DB.QueryRow("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'outbox_delivered'::regclass").Scan(&read))
	require.Positive(t, read)
	require.Less(t, read, 100)
}
