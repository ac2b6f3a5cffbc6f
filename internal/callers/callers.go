// Package callers tells which of GORM's methods is running, where GORM passes no sign of that to a plugin.
package callers

import (
	"runtime"
	"slices"
	"sync"
)

// The methods, as the runtime names them.
const (
	FirstOrCreate      = "gorm.io/gorm.(*DB).FirstOrCreate"
	AssociationDelete  = "gorm.io/gorm.(*Association).Delete"
	AssociationReplace = "gorm.io/gorm.(*Association).Replace"
	AssociationSet     = "gorm.io/gorm.setCreateOrUpdateG[...].executeAssociationOperation"
	BuildCondition     = "gorm.io/gorm.(*Statement).BuildCondition"
	Assignments        = "gorm.io/gorm/callbacks.ConvertToAssignments"
)

// MaxDepth reaches from anywhere in a callback to the method that the application called.
const MaxDepth = 16

// ownFrames are runtime.Callers, the function of this package and the function that asks.
const ownFrames = 3

// Include reports whether one of the methods is at most depth calls above the function that asks.
func Include(depth int, methods ...string) bool {
	var counters [MaxDepth]uintptr
	found := counters[:runtime.Callers(ownFrames, counters[:depth])]
	return slices.ContainsFunc(found, func(counter uintptr) bool { return slices.Contains(methods, nameAt(counter)) })
}

// Nearest returns the methods above the function that asks, its caller first.
func Nearest() (methods [3]string) {
	var counters [len(methods)]uintptr
	for i := range runtime.Callers(ownFrames, counters[:]) {
		methods[i] = nameAt(counters[i])
	}
	return methods
}

var names sync.Map // from a program counter to the name of its function

// nameAt resolves a program counter once. runtime.Callers gives an inlined call a counter of its own.
func nameAt(counter uintptr) string {
	if name, ok := names.Load(counter); ok {
		return name.(string)
	}
	frame, _ := runtime.CallersFrames([]uintptr{counter}).Next()
	names.Store(counter, frame.Function)
	return frame.Function
}
