// Package cdc holds the test of change data capture with a real Debezium. make test-cdc runs it.
package cdc
