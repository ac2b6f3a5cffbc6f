// Package callers tells which of GORM's methods is running, where GORM passes no sign of that to a plugin.
package callers

import (
	"runtime"
	"slices"
)

// The methods, as the runtime names them.
const (
	FirstOrCreate      = "gorm.io/gorm.(*DB).FirstOrCreate"
	AssociationDelete  = "gorm.io/gorm.(*Association).Delete"
	AssociationReplace = "gorm.io/gorm.(*Association).Replace"
)

// MaxDepth reaches from anywhere in a callback to the method that the application called.
const MaxDepth = 16

// Include reports whether one of the methods is at most depth calls above the function that asks.
func Include(depth int, methods ...string) bool {
	var counters [MaxDepth]uintptr
	const ownFrames = 3 // runtime.Callers, Include and the function that asks
	frames := runtime.CallersFrames(counters[:runtime.Callers(ownFrames, counters[:depth])])
	for {
		frame, more := frames.Next()
		if slices.Contains(methods, frame.Function) {
			return true
		}
		if !more {
			return false
		}
	}
}
