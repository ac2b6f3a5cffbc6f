package dialects

import (
	"fmt"
	"hash/maphash"
)

// isNamed is the condition for some events. It takes their positions, and their [group.names].
const isNamed = "seq ? AND {stamp} ?"

// stamp is the hash of an event's ID. It receives the stamp macro, which is the ID itself where the database has no good hash.
type stamp int64

var stampSeed = maphash.MakeSeed()

func stampOf(id string) stamp { return stamp(maphash.String(stampSeed, id)) }

// Scan implements [database/sql.Scanner].
func (s *stamp) Scan(value any) error {
	switch value := value.(type) {
	case int64:
		*s = stamp(value)
	case []byte:
		*s = stamp(maphash.Bytes(stampSeed, value))
	default:
		return fmt.Errorf("a stamp cannot be a %T", value)
	}
	return nil
}
