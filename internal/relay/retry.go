package relay

import (
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

const maxErrorText = 1000

// judge decides what becomes of an event whose publish failed. While the broker is suspected, the failure does not count.
func judge(config *outbox.RelayConfig, record *Record, err error, brokerSuspected bool) (Verdict, *Failure) {
	failure := &Failure{
		Error: errorText(err), Attempts: record.Attempts + 1, CountedFailures: record.CountedFailures,
		HoldsKey: record.orderKey() != outbox.Key{},
	}
	counts := !outbox.IsUnavailable(err) && !brokerSuspected
	if counts {
		failure.CountedFailures++
	}
	exhausted := counts && config.MaxAttempts > 0 && failure.CountedFailures >= config.MaxAttempts
	if exhausted || outbox.IsPermanent(err) {
		failure.HoldsKey = failure.HoldsKey && !config.SkipDeadLetters
		return DeadLetter, failure
	}
	failure.RetryIn = backoff(config.MinBackoff, config.MaxBackoff, failure.Attempts, record.Seq)
	return Hold, failure
}

// errorText makes an error fit to store: short, and valid in every database's text column.
func errorText(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxErrorText)], "\x00", ""), "\uFFFD")
}
