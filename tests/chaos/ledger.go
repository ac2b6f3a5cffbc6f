// Package chaos is the fault suite of real processes. make test-long runs it briefly, and make chaos in full.
package chaos

import (
	"fmt"

	"github.com/gormbox/gormbox/outbox"
)

// Account is the business row. Each event raises its version by one.
type Account struct {
	outbox.Recorder
	ID      int
	Version int
	// Checksum sums the nonces of the committed events, which tells them from those that were rolled back.
	Checksum int64
	Cents    int64
}

// Total is what the consumer has booked for an account, through its inbox.
type Total struct {
	ID    int
	Cents int64
}

// Changed is an account's event.
type Changed struct {
	Account, Version int
	Nonce, Cents     int64
}

// EventName implements [outbox.Event].
func (Changed) EventName() string { return "account.changed" }

// Report is the verdict on a run. Lost and Phantom count events; a phantom that stands in for a lost one counts as both.
type Report struct {
	Events, Lost, Phantom, OutOfOrder, Duplicates int
}

func (r Report) String() string {
	return fmt.Sprintf("%d events: %d lost, %d phantom, %d out of order, %d duplicates", r.Events, r.Lost, r.Phantom, r.OutOfOrder, r.Duplicates)
}

// Check compares the committed rows with what a consumer received, in the order that it did.
func Check(accounts []Account, received []Changed) (report Report) {
	nonces, newest := map[int]map[int]int64{}, map[int]int{}
	for _, account := range accounts {
		nonces[account.ID] = map[int]int64{}
	}
	for _, event := range received {
		switch nonce, seen := nonces[event.Account][event.Version]; {
		case seen && nonce == event.Nonce:
			report.Duplicates++
		case seen, nonces[event.Account] == nil:
			report.Phantom++
		default:
			if event.Version < newest[event.Account] {
				report.OutOfOrder++
			}
			nonces[event.Account][event.Version], newest[event.Account] = event.Nonce, max(event.Version, newest[event.Account])
		}
	}
	for _, account := range accounts {
		arrived, checksum := 0, int64(0)
		for version, nonce := range nonces[account.ID] {
			if version > account.Version {
				report.Phantom++
				continue
			}
			arrived, checksum = arrived+1, checksum+nonce
		}
		report.Events, report.Lost = report.Events+account.Version, report.Lost+account.Version-arrived
		if arrived == account.Version && checksum != account.Checksum {
			report.Lost, report.Phantom = report.Lost+1, report.Phantom+1
		}
	}
	return report
}
