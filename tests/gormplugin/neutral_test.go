package gormplugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/utils/tests"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/tests/testenv"
)

// transcript is a GORM logger that keeps the statements and the warnings.
type transcript struct {
	logger.Interface
	mu    sync.Mutex
	lines []string
}

func (l *transcript) Trace(_ context.Context, _ time.Time, statement func() (string, int64), err error) {
	sql, rows := statement()
	l.Warn(context.Background(), "%s %d %v", sql, rows, err)
}

func (l *transcript) Warn(_ context.Context, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

// withRecorders plays calls on models that could have events.
func withRecorders(db *gorm.DB) []any {
	order, ctx := &Order{Items: []*Item{{}, {}}}, context.Background()
	db.Create(order)
	db.Save(order)
	db.Save(&Order{ID: 50})
	db.Session(&gorm.Session{FullSaveAssociations: true}).Save(order)
	db.Model(order).Update("status", "")
	db.Model(order).UpdateColumns(map[string]any{"version": gorm.Expr("version + 1")})
	db.Model(&[]*Order{order, {ID: 60}}).Update("status", "x")
	db.Model(&Order{}).Update("status", "no condition")
	db.Clauses(clause.OnConflict{DoNothing: true}).Create([]*Order{{ID: 50}, {ID: 70}})
	db.Clauses(clause.OnConflict{UpdateAll: true}).Create([]*Order{{ID: 70}, {ID: 80}})
	db.Create(&Order{ID: 50})
	db.Model(&Order{}).Create(map[string]any{"id": 90})
	db.CreateInBatches([]*Order{{ID: 91}, {ID: 92}, {ID: 93}}, 2)
	db.FirstOrCreate(&Order{}, Order{ID: 94})
	db.Where(Order{ID: 94}).Assign(Order{Status: "assigned"}).FirstOrCreate(&Order{})
	appended := db.Model(order).Association("Items").Append(&Item{})
	db.Preload("Items").First(order)
	updated, updateErr := gorm.G[Order](db).Where("id = ?", 50).Updates(ctx, Order{Status: "generic"})
	deleted, deleteErr := gorm.G[Order](db).Where("id = ?", 70).Delete(ctx)
	db.Select("Items").Delete(order)
	db.Unscoped().Delete(&Order{}, []int{91, 92})
	var all []Order
	db.Unscoped().Order("id").Find(&all)
	return []any{order, appended, updated, updateErr, deleted, deleteErr, all}
}

// withoutRecorders plays calls on GORM's own test models, which have every kind of association.
func withoutRecorders(db *gorm.DB) []any {
	user := &tests.User{
		Name: "a", Account: tests.Account{Number: "1"}, Pets: []*tests.Pet{{Name: "p", Toy: tests.Toy{Name: "t"}}}, Company: tests.Company{Name: "c"},
		Manager: &tests.User{Name: "m"}, Languages: []tests.Language{{Code: "de"}}, Friends: []*tests.User{{Name: "f"}},
	}
	db.Create(user)
	db.Omit("Pets").Save(user)
	db.Model(user).Select("Name").Updates(tests.User{Name: "b", Age: 3})
	results := []any{
		db.Model(user).Association("Languages").Replace(&tests.Language{Code: "fr"}),
		db.Model(user).Association("Pets").Delete(user.Pets[0]),
		db.Model(user).Association("Friends").Count(),
		db.Model(user).Association("Account").Clear(),
		db.Transaction(func(tx *gorm.DB) error {
			tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&tests.User{})
			return tx.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Delete(user).Error, errBoom) })
		}),
		db.Connection(func(conn *gorm.DB) error { return conn.Create(&tests.Company{Name: "d"}).Error }),
		db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.Delete(user) }),
		db.Migrator().HasTable(user),
	}
	tx := db.Begin()
	tx.SavePoint("point").Exec("DELETE FROM pets").RollbackTo("point")
	var (
		loaded []tests.User
		names  []string
		count  int64
	)
	results = append(results, tx.Commit().Error, fmt.Sprint(tx.Rollback().Error))
	db.Session(&gorm.Session{PrepareStmt: true}).Joins("Company").Preload("Pets.Toy").Order("users.id").Find(&loaded)
	db.Model(user).Pluck("name", &names).Count(&count)
	db.Raw("SELECT COUNT(*) FROM users WHERE id IN (?)", db.Model(user).Select("id")).Scan(&count)
	db.FindInBatches(&[]tests.User{}, 2, func(*gorm.DB, int) error { return nil })
	db.Select("Languages").Delete(user)
	return append(results, user, loaded, names, count)
}

// varyingName matches the names of savepoints and of test databases.
var varyingName = regexp.MustCompile(`sp\d+|gormbox_\w{12}`)

func TestThePluginChangesNothingElse(t *testing.T) {
	play := func(t *testing.T, kind testenv.Kind, config gorm.Config, withPlugin bool) []string {
		config.NowFunc, config.DisableForeignKeyConstraintWhenMigrating = func() time.Time { return time.Unix(1e9, 0) }, true
		d, log := testenv.NewDatabase(t, kind), &transcript{Interface: logger.Discard}
		require.NoError(t, d.Gorm(t, config).AutoMigrate(&Order{}, &Item{}, &tests.User{}, &tests.Account{}, &tests.Pet{}, &tests.Toy{}))
		db := d.Gorm(t, config)
		if withPlugin {
			require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		}
		db = db.Session(&gorm.Session{Logger: log})
		results, err := json.Marshal([]any{withRecorders(db), withoutRecorders(db)})
		require.NoError(t, err)
		for i, line := range log.lines {
			log.lines[i] = varyingName.ReplaceAllString(line, "")
		}
		return append(log.lines, string(results))
	}
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		for _, config := range []gorm.Config{{}, {SkipDefaultTransaction: true}, {PrepareStmt: true}} {
			without := play(t, d.Kind, config, false)
			require.Greater(t, len(without), 70)
			require.Equal(t, without, play(t, d.Kind, config, true))
		}
	})
}

func TestReloadLogsWhatItDrops(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	a, log := newApp(t, d, open(t, d, "default")), &transcript{Interface: logger.Discard}
	a.ok(a.db.Session(&gorm.Session{Logger: log}).First(with(a.existing(), "paid")))
	a.Contains(log.lines[0], `dropped 1 unsaved events, the first of them "paid"`)
}
