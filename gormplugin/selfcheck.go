package gormplugin

import (
	"context"
	"errors"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormbox/gormbox/outbox"
)

// Some of GORM's calls show an entity to no callback. The guards against them rest on how GORM is written, which
// a later release may change. So each is tried, on models of our own and without a database, before the plugin is used.

type trialOwner struct {
	outbox.Recorder
	ID       uint
	Children []*trialChild `gorm:"foreignKey:OwnerID"`
}

type trialChild struct {
	outbox.Recorder
	ID, OwnerID uint
}

type trialRow struct{ ID uint }

// guardTrial is a call that a guard must notice. The owner and the child have an event each.
type guardTrial struct {
	call string
	want error
	run  func(db *gorm.DB, owner *trialOwner, child *trialChild) error
}

var errNoticed = errors.New("noticed")

func guardTrials() []guardTrial {
	childrenOf := func(db *gorm.DB, owner *trialOwner) *gorm.Association { return db.Model(owner).Association("Children") }
	return []guardTrial{
		{"Updates from an entity", ErrNotRegistered, func(db *gorm.DB, owner *trialOwner, _ *trialChild) error {
			return db.Model(&trialRow{ID: 1}).Updates(owner).Error
		}},
		{"FirstOrCreate's conditions", ErrAmbiguous, func(db *gorm.DB, owner *trialOwner, _ *trialChild) error {
			return db.FirstOrCreate(&trialRow{}, owner).Error
		}},
		{"Attrs and Assign", errNoticed, func(db *gorm.DB, owner *trialOwner, child *trialChild) error {
			notice(db.Callback().Create(), func(db *gorm.DB) bool { return len(statement{db, creating}.assigned()) == 2 })
			return db.Attrs(owner).Assign(child).FirstOrCreate(&trialRow{}).Error
		}},
		{"Association.Delete", ErrAmbiguous, func(db *gorm.DB, _ *trialOwner, child *trialChild) error {
			return childrenOf(db, &trialOwner{ID: 1}).Delete(child)
		}},
		{"Association.Replace", ErrAmbiguous, func(db *gorm.DB, _ *trialOwner, child *trialChild) error {
			return childrenOf(db, &trialOwner{ID: 1, Children: []*trialChild{child}}).Replace(&trialChild{ID: 2})
		}},
		{"Association.Clear", ErrAmbiguous, func(db *gorm.DB, owner *trialOwner, _ *trialChild) error {
			return childrenOf(db, owner).Clear()
		}},
		{"For in association mode", errNoticed, func(db *gorm.DB, _ *trialOwner, _ *trialChild) error {
			notice(db.Callback().Update(), func(*gorm.DB) bool { return inAssociationMode() })
			return childrenOf(db, &trialOwner{ID: 1}).Clear()
		}},
		{"Set with a clause.Association", errAssociationSet, func(db *gorm.DB, owner *trialOwner, _ *trialChild) error {
			notice(db.Callback().Update(), func(db *gorm.DB) bool { inheritRefusal(db); return false })
			unlink := clause.Association{Association: "Children", Type: clause.OpUnlink}
			_, err := gorm.G[trialOwner](db, For(owner)).Where("id = 1").Set(unlink).Update(context.Background())
			return err
		}},
	}
}

// notice fails a write with errNoticed if sees says so.
func notice(chain interface {
	Register(string, func(*gorm.DB)) error
}, sees func(*gorm.DB) bool,
) {
	_ = chain.Register("gormbox:trial", func(db *gorm.DB) { // If it is not registered, the trial fails.
		if sees(db) {
			_ = db.AddError(errNoticed)
		}
	})
}

// checkGuards refuses a GORM on which a guard would let a write lose its events.
func checkGuards(dialector gorm.Dialector) error {
	for _, trial := range guardTrials() {
		if err := trial.outcome(dialector); !errors.Is(err, trial.want) {
			return fmt.Errorf("gormbox: with this version of gorm.io/gorm, %s could lose events unseen; "+
				"use the version in gormbox's go.mod, or a later gormbox", trial.call)
		}
	}
	return nil
}

func (t guardTrial) outcome(dialector gorm.Dialector) error {
	db, err := gorm.Open(noDatabase{dialector}, &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	owner, child := &trialOwner{ID: 1}, &trialChild{ID: 1, OwnerID: 1}
	for _, recorder := range []*outbox.Recorder{&owner.Recorder, &child.Recorder} {
		recorder.Record(outbox.Raw{Name: "trial"})
		defer recorder.ClearEvents()
	}
	return t.run(db, owner, child)
}

// noDatabase builds queries and updates as GORM does, and runs none.
type noDatabase struct{ gorm.Dialector }

func (noDatabase) Initialize(db *gorm.DB) error {
	return errors.Join(
		db.Callback().Query().Register("build", func(db *gorm.DB) { db.Statement.Build("WHERE") }),
		db.Callback().Update().Register("build", func(db *gorm.DB) {
			callbacks.SetupUpdateReflectValue(db)
			db.Statement.AddClause(callbacks.ConvertToAssignments(db.Statement))
			db.Statement.Build("SET", "WHERE")
		}),
	)
}
