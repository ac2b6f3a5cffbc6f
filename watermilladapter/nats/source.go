package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/internal/intake"
)

const (
	// answerTimeout is how long the server may take to answer.
	answerTimeout = 5 * time.Second
	// stopGrace is how long a reader that stops has for its last acknowledgements.
	stopGrace = 500 * time.Millisecond
)

// SourceConfig sets up a source.
type SourceConfig struct {
	URL         string
	NatsOptions []nats.Option
	// Unmarshaler must match the publisher's marshaler. The default reads Watermill's headers, and messages without them.
	Unmarshaler stock.Unmarshaler
	// AutoProvision makes a stream for a topic that has none.
	AutoProvision bool
}

// NewSource returns a source for inbox.NewConsumer, which connects when it is needed, once for each topic.
// It reads through a durable pull consumer named GROUP_TOPIC_inbox, which starts where the group's [Subscriber] stopped.
func NewSource(config SourceConfig, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	config.Unmarshaler = cmp.Or[stock.Unmarshaler](config.Unmarshaler, anyHeaders{})
	s := &source{config: config, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{})}
	s.closed, s.close = context.WithCancel(context.Background())
	return intake.Source{Reader: s}, nil
}

type source struct {
	config SourceConfig
	logger watermill.LoggerAdapter
	closed context.Context
	close  context.CancelFunc
}

// Read implements [intake.Reader].
func (s *source) Read(ctx context.Context, group, topic string, store intake.Store) error {
	if s.closed.Err() != nil {
		return errors.New("nats: the source is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closed, cancel)()
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, conn.Close) })() // That ends the calls that take no context.
	js, err := conn.JetStream(nats.MaxWait(answerTimeout))
	if err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	return takeTurns(ctx, conn, group+" "+topic, func(ctx context.Context) error {
		stream, err := findStream(js, topic, s.config.AutoProvision, s.logger)
		if err != nil {
			return err
		}
		consumer, err := durable{js, s.logger, stream, group, topic}.open()
		if err != nil {
			return err
		}
		p := puller{conn: conn, js: js, consumer: consumer, unmarshaler: s.config.Unmarshaler, store: store}
		return p.run(ctx)
	})
}

// connect returns a connection that ends with its first failure, so that nothing a reader knows outlives a server's restart.
func (s *source) connect(ctx context.Context) (*nats.Conn, error) {
	type result struct {
		conn *nats.Conn
		err  error
	}
	silent := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}) // Read returns what the client would print.
	options := slices.Concat([]nats.Option{silent}, s.config.NatsOptions,
		[]nats.Option{nats.NoReconnect(), nats.RetryOnFailedConnect(false), nats.NoEcho(), nats.FlusherTimeout(flushTimeout)})
	done := make(chan result)
	go func() {
		conn, err := connect(s.config.URL, options)
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close implements [intake.Reader].
func (s *source) Close() error {
	s.close()
	return nil
}
