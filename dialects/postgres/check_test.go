package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/gormbox/gormbox/outbox"
)

func TestServersThatCannotKeepThePromisesAreRefused(t *testing.T) {
	for cause, s := range map[string]server{
		"CockroachDB": {version: "CockroachDB CCL v25.2.0 (x86_64-pc-linux-gnu)", number: 130000},
		"YugabyteDB":  {version: "PostgreSQL 15.2-YB-2.25.1.0-b0 on x86_64-pc-linux-gnu", number: 150002},
		"too old":     {version: "PostgreSQL 12.22", number: 120022},
	} {
		if err := s.check(); !errors.Is(err, outbox.ErrIncompatible) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	oldest := server{version: "PostgreSQL 13.0", number: 130000}
	if err := oldest.check(); err != nil {
		t.Error(err)
	}
}
