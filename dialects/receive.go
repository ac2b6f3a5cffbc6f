package dialects

import (
	"context"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// The received table remembers each message of a group: that it was stored, and then that it was handled.

const (
	insertReceived = "INSERT INTO {group_received} ({groupcolumn}message_id, topic, handled, expires_at) VALUES "
	receivedValues = "({groupvalue}{bytes ?}, {bytes ?}, ?, {after ?})"
	// receiveAttempts allows for a race with another reader, which the table's key turns into an error.
	receiveAttempts = 3
)

// Receive implements [storeaccess.Group].
func (g consumerGroup) Receive(ctx context.Context, messages []outbox.Message, remember time.Duration) (err error) {
	rows := make([]newRow, len(messages))
	for i := range messages {
		rows[i] = newRowOf(messages[i])
		rows[i].group, rows[i].keyType = g.group, g.keyTypeOf(&messages[i])
	}
	for range receiveAttempts {
		err = g.transact(ctx, func(tx session) error {
			for left := rows; len(left) > 0; {
				n := g.usualLength(rowsThatFit(left))
				if err := tx.receive(left[:n], remember); err != nil {
					return err
				}
				left = left[n:]
			}
			return nil
		})
		if err == nil {
			g.Wake()
			return nil
		}
	}
	return fmt.Errorf("outbox: store messages for the group %s: %w", g.group, err)
}

// usualLength returns how many of n rows go into the next statements. Postgres and its driver keep each different
// statement for each connection, so batches of every length would take hundreds of megabytes on both sides.
func (s *Store) usualLength(n int) int {
	if !s.dialect.Numbered || n <= 8 || n == rowsPerInsert {
		return n
	}
	return 1 << (bits.Len(uint(n)) - 1)
}

// receive stores the rows that are new. It remembers them first: that waits for any reader
// which is storing the same ones, so that later messages get their positions after those.
func (s session) receive(rows []newRow, remember time.Duration) error {
	topic, seen, id := rows[0].Topic, map[string]bool{}, ""
	args := []any{topic}
	for _, row := range rows {
		args = append(args, row.ID)
	}
	err := s.each([]any{&id}, func() { seen[id] = true },
		"SELECT message_id FROM {group_received} {where} topic = {bytes ?} AND message_id IN ("+listOf("{bytes ?}", len(rows))+")", args...)
	if err != nil {
		return err
	}
	fresh, args := make([]newRow, 0, len(rows)), args[:0]
	for _, row := range rows {
		if !seen[row.ID] {
			seen[row.ID] = true
			fresh, args = append(fresh, row), append(args, row.ID, topic, false, remember.Microseconds())
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	if err := s.exec(insertReceived+listOf(receivedValues, len(fresh)), args...); err != nil {
		return err
	}
	return s.insert(fresh)
}

func listOf(item string, n int) string { return item + strings.Repeat(", "+item, n-1) }

// Forget implements [storeaccess.Group].
func (g consumerGroup) Forget(ctx context.Context) (pause time.Duration, err error) {
	const batch = 5000
	start := time.Now()
	var expired, last int64
	err = g.transact(ctx, func(tx session) error {
		err := tx.each([]any{&expired, &last}, nil, `SELECT COUNT(*), COALESCE(MAX({micros expires_at}), 0)
			FROM (SELECT expires_at FROM {group_received} WHERE expires_at < {now} ORDER BY expires_at LIMIT ?) expired`, batch)
		if err != nil || expired == 0 {
			return err
		}
		return tx.exec("DELETE FROM {group_received} WHERE expires_at <= {at ?}", last)
	})
	if expired == batch {
		return time.Since(start), err
	}
	return time.Minute, err
}
