package broker_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
)

// A client that numbers its messages can, after a failed send, use a number twice.
// The broker then confirms the second message as a duplicate, and does not store it.
func TestEveryConfirmedEventIsStored(t *testing.T) {
	eachBroker(t, func(t *testing.T, kind testenv.Kind) {
		for _, fault := range []string{"cuts", "refusals"} {
			t.Run(fault, func(t *testing.T) {
				url, topic := testenv.URL(t, kind), testenv.Name("topic")
				proxy, refusing := testenv.NewDelayingProxy(t, url, time.Millisecond), testenv.RefusingTopic(t, kind, url)
				publisher := openPublisher(t, proxy.URL)
				faults, stop := context.WithTimeout(t.Context(), 4*time.Second)
				defer stop()

				var running sync.WaitGroup
				running.Go(func() {
					for fault == "refusals" && faults.Err() == nil {
						assert.Error(t, publisher.Publish(refusing, message.NewMessage(watermill.NewUUID(), make([]byte, testenv.RefusedSize))))
						pace.Sleep(faults, 2*time.Millisecond)
					}
					for ; faults.Err() == nil; pace.Sleep(faults, 300*time.Millisecond) {
						proxy.Interrupt(500 * time.Millisecond)
					}
				})
				confirmed := make([][]string, 8)
				for key := range confirmed {
					running.Go(func() { confirmed[key] = sendInOrder(faults, t, publisher, topic, key) })
				}
				running.Wait()

				sink := consume(t, url, topic)
				testenv.Eventually(t, "each key's last event has arrived", func() bool {
					got := slices.Collect(maps.Values(sink.Firsts()))
					return len(got) == len(confirmed) && !slices.ContainsFunc(got, func(payloads []string) bool { return !slices.Contains(payloads, "last") })
				})
				for key, want := range confirmed {
					got := sink.Firsts()[strconv.Itoa(key)]
					require.Equal(t, len(want), len(got), "events of key %d", key)
					require.Equal(t, want, got)
				}
			})
		}
	})
}

// sendInOrder sends a key's events as a forwarder does until ctx ends, and then a last one. It returns their payloads.
func sendInOrder(ctx context.Context, t *testing.T, publisher message.Publisher, topic string, key int) (payloads []string) {
	for !slices.Contains(payloads, "last") {
		event := testenv.Event(strconv.Itoa(key), strconv.Itoa(len(payloads)))
		if ctx.Err() != nil {
			event.Payload = []byte("last")
		}
		event.ID = watermill.NewUUID()
		testenv.Eventually(t, "the event is confirmed", func() bool { return publisher.Publish(topic, watermilladapter.NewMessage(&event)) == nil })
		payloads = append(payloads, string(event.Payload))
		pace.Sleep(ctx, time.Duration(10+3*key)*time.Millisecond)
	}
	return payloads
}
