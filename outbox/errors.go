package outbox

import "errors"

var (
	// ErrInvalidEvent reports an event that cannot be stored as it is.
	ErrInvalidEvent = errors.New("outbox: invalid event")
	// ErrIncompatible reports a server or a schema that this release cannot use. Waiting does not cure it.
	ErrIncompatible = errors.New("outbox: incompatible database")
	// ErrInvalidFilter reports a filter that cannot be used, or not for that action.
	ErrInvalidFilter = errors.New("outbox: invalid filter")
	// ErrNotFound reports that the outbox holds no such event.
	ErrNotFound = errors.New("outbox: event not found")
	// ErrNoGroup reports a name that no consumer group has.
	ErrNoGroup = errors.New("outbox: there is no consumer group")
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks a publish error that no retry will cure. The event becomes a dead letter at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err was marked by [Permanent].
func IsPermanent(err error) bool {
	return err != nil && errors.As(err, new(permanentError))
}

type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

// Unavailable marks a publish error as the broker's fault and not the event's, such as a lost
// connection. The attempt does not count towards [RelayConfig.MaxAttempts].
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailableError{err}
}

// IsUnavailable reports whether err was marked by [Unavailable].
func IsUnavailable(err error) bool {
	return err != nil && errors.As(err, new(unavailableError))
}
