// Package callers tells which of GORM's functions are running, where GORM passes no sign of that to a plugin.
//
// The answer does not depend on how deep they are on the stack, so other plugins can wrap callbacks and accessors.
// The plugin tests each use of it against the application's GORM when it is registered.
package callers

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"gorm.io/gorm"
)

// Functions is a set of GORM's functions.
type Functions uint16

// The functions that can be told.
const (
	FirstOrCreate Functions = 1 << iota
	Find
	BuildCondition
	Assignments
	AssociationDelete
	AssociationReplace
	AssociationSet
	AddingChild
	KeysOf
	KeysOfArguments
)

var byName = map[string]Functions{
	"gorm.io/gorm.(*DB).FirstOrCreate":                                 FirstOrCreate,
	"gorm.io/gorm.(*DB).Find":                                          Find,
	"gorm.io/gorm.(*Statement).BuildCondition":                         BuildCondition,
	"gorm.io/gorm/callbacks.ConvertToAssignments":                      Assignments,
	"gorm.io/gorm.(*Association).Delete":                               AssociationDelete,
	"gorm.io/gorm.(*Association).Replace":                              AssociationReplace,
	"gorm.io/gorm.(*Association).saveAssociation.func1":                AddingChild,
	"gorm.io/gorm.setCreateOrUpdateG[...].executeAssociationOperation": AssociationSet,
	"gorm.io/gorm/schema.GetIdentityFieldValuesMap":                    KeysOf,
	"gorm.io/gorm/schema.GetIdentityFieldValuesMapFromValues":          KeysOfArguments,
}

// Has reports whether all of wanted are in the set.
func (f Functions) Has(wanted Functions) bool { return f&wanted == wanted }

// Above returns the functions of the GORM call that has led to the caller. That call starts at the nearest frame
// of GORM's, and reaches up to the code that made it: the application's, or one of GORM's own callbacks.
func Above() Functions { return search(false) }

// AboveScopes is like [Above], but goes on through the application's code, such as a scope that GORM has called.
func AboveScopes() Functions { return search(true) }

func search(throughApplication bool) (found Functions) {
	var counters [12]uintptr
	inGorm := false
	for skip := 3; ; skip += len(counters) {
		n := runtime.Callers(skip, counters[:])
		for _, counter := range counters[:n] {
			f := frameAt(counter)
			found |= f.function
			if f.isCallback || inGorm && !f.isGorm && !throughApplication {
				return found
			}
			inGorm = f.isGorm
		}
		if n < len(counters) {
			return found
		}
	}
}

type frame struct {
	function           Functions
	isGorm, isCallback bool
}

// gormFolder tells GORM's frames. Their names do not: a closure that is inlined is named after its new place.
var gormFolder = sync.OnceValue(func() string {
	open := runtime.FuncForPC(reflect.ValueOf(gorm.Open).Pointer())
	file, _ := open.FileLine(open.Entry())
	return path.Dir(file) + "/"
})

var frames sync.Map // from a program counter to its frame

// frameAt resolves a program counter once. runtime.Callers gives an inlined call a counter of its own.
func frameAt(counter uintptr) frame {
	if known, ok := frames.Load(counter); ok {
		return known.(frame)
	}
	resolved, _ := runtime.CallersFrames([]uintptr{counter}).Next()
	file, isGorm := strings.CutPrefix(resolved.File, gormFolder())
	f := frame{function: byName[resolved.Function], isGorm: isGorm, isCallback: isGorm && strings.HasPrefix(file, "callbacks/")}
	frames.Store(counter, f)
	return f
}
