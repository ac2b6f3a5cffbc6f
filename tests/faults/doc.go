// Package faults holds the tests of the delivery promises, on real databases.
package faults
