// Package nats builds Watermill's NATS publisher with the settings that lose nothing.
package nats

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"

	"github.com/gormbox/gormbox/outbox"
)

// Publisher is a [message.Publisher].
type Publisher struct {
	conn   *nats.Conn
	sender *stock.Publisher
	// provisioner makes streams. Watermill's publisher would look its stream up before every message.
	provisioner *stock.Publisher
	provisioned sync.Map // of topics
}

// NewPublisher returns a publisher that connects in the background, and reconnects for ever. It
// waits for JetStream's acknowledgement, and has JetStream drop a second delivery of the same event.
func NewPublisher(config stock.PublisherConfig, logger watermill.LoggerAdapter) (*Publisher, error) {
	if config.JetStream.Disabled {
		return nil, errors.New("nats: core NATS acknowledges nothing; unset JetStream.Disabled")
	}
	conn, err := nats.Connect(config.URL, append(slices.Clip(config.NatsOptions),
		nats.MaxReconnects(-1), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1))...)
	if _, quotesPassword := errors.AsType[*url.Error](err); quotesPassword {
		return nil, errors.New("nats: the URL is not of the form nats://user:password@host:4222")
	} else if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	settings := config.GetPublisherPublishConfig()
	settings.Marshaler = deduplicated{cmp.Or[stock.Marshaler](settings.Marshaler, &stock.NATSMarshaler{})}
	if settings.SubjectCalculator == nil {
		settings.SubjectCalculator = stock.DefaultSubjectCalculator
	}
	p := &Publisher{conn: conn}
	if p.provisioner, err = stock.NewPublisherWithNatsConn(conn, settings, logger); err == nil {
		// Watermill's own tracking would drop a replay.
		settings.JetStream.AutoProvision, settings.JetStream.TrackMsgId = false, false
		settings.JetStream.PublishOptions = slices.Clip(settings.JetStream.PublishOptions)
		p.sender, err = stock.NewPublisherWithNatsConn(conn, settings, logger)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("nats: %w", err)
	}
	return p, nil
}

// Publish sends messages in order, and returns once JetStream has acknowledged them all.
// It marks its errors as [outbox.Permanent] or [outbox.Unavailable] where it can tell.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if strings.HasPrefix(topic, "$") || strings.ContainsAny(topic, "*> \t\r\n") {
		return outbox.Permanent(fmt.Errorf("nats: the topic %q is a system subject, or holds a wildcard or a space", topic))
	}
	if !p.conn.IsConnected() {
		return outbox.Unavailable(fmt.Errorf("nats: not connected: %w", cmp.Or(p.conn.LastError(), nats.ErrNoServers)))
	}
	if _, done := p.provisioned.Load(topic); !done {
		if err := p.provisioner.Publish(topic); err != nil {
			return classify(fmt.Errorf("nats: make the stream %q: %w", topic, err))
		}
		p.provisioned.Store(topic, nil)
	}
	err := p.sender.Publish(topic, messages...)
	if errors.Is(err, nats.ErrNoStreamResponse) {
		p.provisioned.Delete(topic)
		return fmt.Errorf("nats: no stream takes the subject %q; create one, or set JetStream.AutoProvision: %w", topic, err)
	}
	return classify(err)
}

func classify(err error) error {
	const messageTooLarge, headersTooLarge = 10054, 10097
	refusal, refused := errors.AsType[*nats.APIError](err)
	switch {
	case outbox.IsPermanent(err), errors.Is(err, nats.ErrInvalidStreamName):
		return err
	case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject),
		refused && (refusal.ErrorCode == messageTooLarge || refusal.ErrorCode == headersTooLarge):
		return outbox.Permanent(err)
	}
	return outbox.Unavailable(err)
}

// Close disconnects. Calls that still wait for an acknowledgement fail.
func (p *Publisher) Close() error { return p.sender.Close() }

// deduplicated sets the ID that JetStream deduplicates by, and refuses headers that would not arrive as they are.
type deduplicated struct{ stock.Marshaler }

func (d deduplicated) Marshal(topic string, msg *message.Message) (*nats.Msg, error) {
	encoded, err := d.Marshaler.Marshal(topic, msg)
	if err != nil {
		return nil, err
	}
	for name, values := range encoded.Header {
		value := strings.Join(values, "")
		if _, fromMetadata := msg.Metadata[name]; fromMetadata && strings.HasPrefix(name, "Nats-") {
			return nil, outbox.Permanent(fmt.Errorf("nats: the metadata name %q would be an order to JetStream", name))
		}
		if strings.ContainsAny(value, "\r\n") || textproto.TrimString(value) != value {
			return nil, outbox.Permanent(fmt.Errorf("nats: a header cannot hold the line breaks or outer spaces of the metadata %q; "+
				"use Watermill's JSONMarshaler", name))
		}
	}
	if encoded.Header == nil {
		encoded.Header = nats.Header{}
	}
	encoded.Header.Set(nats.MsgIdHdr, cmp.Or(msg.Metadata[outbox.MetadataReplayID], msg.UUID))
	return encoded, nil
}
