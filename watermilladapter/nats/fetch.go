package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/intake"
)

// This file speaks JetStream's API itself. The client has no pull that both limits bytes and returns
// what has arrived, and it can look for a subject's next message on a replica that lags.

// pullExpiry is how long a pull waits for its first message.
const pullExpiry = 2 * time.Second

type pullRequest struct {
	Batch    int           `json:"batch"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Expires  time.Duration `json:"expires"`
	// With an expiry, NoWait ends the pull once it has some messages and there are no more.
	NoWait bool `json:"no_wait"`
}

var errOverMaxBytes = errors.New("the next message is larger than the pull")

// pull returns a batch of a consumer's deliveries, or none after a while.
func pull(ctx context.Context, conn *nats.Conn, consumer *nats.ConsumerInfo) ([]record, error) {
	limits := consumer.Config
	want := pullRequest{
		Batch:    atMost(intake.MaxBatch, limits.MaxRequestBatch),
		MaxBytes: atMost(intake.MaxBatchBytes, limits.MaxRequestMaxBytes),
		Expires:  atMost(pullExpiry, limits.MaxRequestExpires),
		NoWait:   true,
	}
	records, err := want.send(ctx, conn, consumer)
	if errors.Is(err, errOverMaxBytes) {
		want.Batch, want.MaxBytes = 1, 0
		return want.send(ctx, conn, consumer)
	}
	return records, err
}

// atMost applies a limit, of which zero is none.
func atMost[T ~int | ~int64](value, limit T) T { return min(value, cmp.Or(limit, value)) }

func (want pullRequest) send(ctx context.Context, conn *nats.Conn, consumer *nats.ConsumerInfo) ([]record, error) {
	inbox, err := conn.SubscribeSync(conn.NewInbox()) // With its own, a pull gets nothing that was meant for the last.
	if err != nil {
		return nil, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	body, _ := json.Marshal(want)
	if err := conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+consumer.Stream+"."+consumer.Name, inbox.Subject, body); err != nil {
		return nil, err
	}
	const patience = pullExpiry + answerTimeout
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(nats.ErrTimeout) })
	defer silence.Stop()

	var records []record
	for size, due := 0, want.Batch; len(records) < due && (want.MaxBytes == 0 || size < want.MaxBytes); {
		msg, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if msg.Reply == "" {
			due, err = want.sent(msg)
			if err != nil {
				return nil, err
			}
			continue
		}
		place, err := msg.Metadata()
		if err != nil {
			return nil, err
		}
		records = append(records, record{msg, place.Sequence.Stream, place.Timestamp, place.Sequence.Consumer, place.NumDelivered > 1})
		size += msg.Size()
		silence.Reset(patience)
	}
	return records, nil
}

// sent returns how many messages the server has sent, by its notice of a pull's end. On a cluster, that can overtake them.
func (want pullRequest) sent(notice *nats.Msg) (int, error) {
	const noMessages, expired = "404", "408"
	status, description := notice.Header.Get("Status"), notice.Header.Get("Description")
	unsent, err := strconv.Atoi(notice.Header.Get("Nats-Pending-Messages"))
	if err != nil { // Such a notice comes last.
		unsent = want.Batch
	}
	full := strings.Contains(description, "Exceeds MaxBytes")
	switch {
	case full && unsent == want.Batch:
		return 0, errOverMaxBytes
	case full, description == "Batch Completed", status == noMessages, status == expired:
		return want.Batch - unsent, nil
	}
	return 0, fmt.Errorf("the server says %s %s", status, description)
}

// get reads a batch of a consumer's subject from the stream's leader, between two sequences and with both.
func get(ctx context.Context, conn *nats.Conn, consumer *nats.ConsumerInfo, first, last uint64) ([]record, error) {
	var records []record
	for size := 0; first <= last && len(records) < intake.MaxBatch && size < intake.MaxBatchBytes; {
		r, err := getNext(ctx, conn, consumer, first)
		if errors.Is(err, nats.ErrMsgNotFound) || err == nil && r.sequence > last {
			break
		}
		if err != nil {
			return nil, err
		}
		records = append(records, r)
		first, size = r.sequence+1, size+r.Size()
	}
	return records, nil
}

func getNext(ctx context.Context, conn *nats.Conn, consumer *nats.ConsumerInfo, from uint64) (record, error) {
	body, _ := json.Marshal(map[string]any{"seq": from, "next_by_subj": consumer.Config.FilterSubject})
	reply, err := request(ctx, conn, "$JS.API.STREAM.MSG.GET."+consumer.Stream, body, answerTimeout)
	if err != nil {
		return record{}, cmp.Or(conn.LastError(), err) // The server does not answer a user who may not ask.
	}
	var answer struct {
		Error   *nats.APIError `json:"error"`
		Message struct {
			Subject  string    `json:"subject"`
			Sequence uint64    `json:"seq"`
			Header   []byte    `json:"hdrs"`
			Data     []byte    `json:"data"`
			Time     time.Time `json:"time"`
		} `json:"message"`
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return record{}, err
	}
	if answer.Error != nil {
		return record{}, answer.Error
	}
	stored := answer.Message
	msg := &nats.Msg{Subject: stored.Subject, Data: stored.Data}
	if len(stored.Header) > 0 {
		msg.Header, _ = nats.DecodeHeadersMsg(stored.Header) // As in a delivery, malformed headers count as none.
	}
	return record{Msg: msg, sequence: stored.Sequence, time: stored.Time}, nil
}
