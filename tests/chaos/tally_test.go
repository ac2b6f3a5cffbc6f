package chaos

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/tests/testenv"
)

func TestConsumerCheckerCatchesPlantedFaults(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			db := testenv.NewDatabase(t, kind).Gorm(t, gorm.Config{})
			require.NoError(t, db.AutoMigrate(&Tally{}))
			for name, planted := range map[string]struct {
				versions []int
				want     Verdict
			}{
				"nothing":               {[]int{1, 2, 3}, Verdict{}},
				"a loss":                {[]int{1, 3}, Verdict{Report{Lost: 1}, 1}},
				"a loss at the end":     {[]int{1, 2}, Verdict{Report{Lost: 1}, 0}},
				"a double":              {[]int{1, 2, 2, 3}, Verdict{Report{Duplicates: 1}, 1}},
				"a double for the loss": {[]int{1, 1, 3}, Verdict{Report{Lost: 1, Duplicates: 1}, 2}},
				"a swap":                {[]int{2, 1, 3}, Verdict{Report{OutOfOrder: 1}, 3}},
				"a phantom":             {[]int{1, 2, 3, 4}, Verdict{Report{Phantom: 1}, 0}},
			} {
				var tally Tally
				require.NoError(t, db.Create(&tally).Error)
				for _, version := range planted.versions {
					require.NoError(t, Book(db, Posted{Account: tally.ID, Version: version}))
				}
				require.NoError(t, db.First(&tally).Error)
				verdict, err := CheckTallies([]Account{{ID: tally.ID, Version: 3}}, []Tally{tally})
				require.NoError(t, err)
				planted.want.Events = 3
				require.Equal(t, planted.want, verdict, name)
			}
		})
	}
}
