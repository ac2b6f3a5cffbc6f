package postgres

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"time"
)

// A listener holds a shared advisory lock, by which a sender sees it without a right on any table.
const lockKey = "hashtext('gormbox'), hashtext($1)"

func sendHint(ctx context.Context, db *sql.DB, channel, text string) (heard bool, err error) {
	err = db.QueryRowContext(ctx, "SELECT CASE WHEN pg_try_advisory_xact_lock("+lockKey+") THEN FALSE ELSE pg_notify($1, $2)::text = '' END",
		channel, text).Scan(&heard)
	return heard, err
}

// A listener tests its connection so often, as one to a lost primary can stay silent for ever.
const pingInterval, pingTimeout = 15 * time.Second, 5 * time.Second

func listen(ctx context.Context, conn *sql.Conn, channel string, hear func(string)) error {
	var (
		driverPID, serverPID uint64
		supported            bool
	)
	err := conn.Raw(func(driverConn any) error {
		driverPID, supported = pgxConnOf(driverConn).pid()
		return nil
	})
	if err == nil && supported {
		err = conn.QueryRowContext(ctx, "SELECT pg_backend_pid()").Scan(&serverPID)
	}
	// A pooler makes up the number that it tells the driver. It would pass our notifications to whoever has that session next.
	if err == nil && (!supported || driverPID != serverPID) {
		return errors.ErrUnsupported
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "LISTEN "+channel)
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "SELECT pg_advisory_lock_shared("+lockKey+")", channel)
	}
	for err == nil {
		err = hearUntilPing(ctx, conn, hear)
	}
	return err
}

func hearUntilPing(ctx context.Context, conn *sql.Conn, hear func(string)) error {
	listening, stop := context.WithTimeout(ctx, pingInterval)
	defer stop()
	err := conn.Raw(func(driverConn any) error {
		for pgx := pgxConnOf(driverConn); ; {
			text, err := pgx.awaitNotification(listening)
			if err != nil {
				return err
			}
			hear(text)
		}
	})
	if listening.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return conn.PingContext(ctx)
}

// pgxConn is a *pgx.Conn, or invalid. Reflection keeps pgx out of applications that do not use it, as the plugin imports every dialect.
type pgxConn struct{ reflect.Value }

func pgxConnOf(driverConn any) pgxConn {
	value := reflect.ValueOf(driverConn)
	if value.Kind() != reflect.Pointer || value.Type().Elem().PkgPath() != "github.com/jackc/pgx/v5/stdlib" {
		return pgxConn{}
	}
	// The session must end with this connection. One from stdlib.OpenDBFromPool goes back to a pool whose limit cannot be seen.
	closer := value.Elem().FieldByName("close")
	if closer.Kind() != reflect.Func || !strings.HasSuffix(runtime.FuncForPC(closer.Pointer()).Name(), "/pgx/v5.(*Conn).Close-fm") {
		return pgxConn{}
	}
	return pgxConn{value.MethodByName("Conn").Call(nil)[0]}
}

// pid returns the number of the server's process, as the driver was told it.
func (c pgxConn) pid() (pid uint64, isPgx bool) {
	if !c.IsValid() {
		return 0, false
	}
	return c.MethodByName("PgConn").Call(nil)[0].MethodByName("PID").Call(nil)[0].Uint(), true
}

func (c pgxConn) awaitNotification(ctx context.Context) (text string, _ error) {
	results := c.MethodByName("WaitForNotification").Call([]reflect.Value{reflect.ValueOf(ctx)})
	if err, failed := results[1].Interface().(error); failed {
		return "", err
	}
	if results[0].IsNil() { // The application's own OnNotification has taken it.
		return "", nil
	}
	return results[0].Elem().FieldByName("Payload").String(), nil
}
