// Package bench measures gormbox beside its peers. make bench runs it in full;
// a plain test run uses a hundredth of the work, and checks only that every scenario runs.
package bench
