// Package nats is a Watermill publisher, a subscriber and a consumer's source for JetStream that lose nothing.
// The publisher takes watermill-nats's config, and that package's subscriber also reads what it sends.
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

// Option changes a [Publisher].
type Option func(*Publisher)

// AllowDrops accepts streams that discard messages that nobody has read, such as one with interest retention and no consumer.
func AllowDrops() Option { return func(p *Publisher) { p.allowDrops = true } }

// Publisher is a [message.Publisher].
type Publisher struct {
	config     stock.PublisherPublishConfig
	logger     watermill.LoggerAdapter
	allowDrops bool
	conn       *nats.Conn
	js         nats.JetStreamContext
	topics     sync.Map // from a name to its *topicState
}

// NewPublisher returns a publisher that connects in the background, and reconnects for ever. It
// waits for JetStream's acknowledgement, and has JetStream drop a second delivery of the same event.
// It sends nothing to a stream that it finds set to drop unread messages. The streams that it makes on a cluster have three replicas.
func NewPublisher(config stock.PublisherConfig, logger watermill.LoggerAdapter, options ...Option) (*Publisher, error) {
	if config.JetStream.Disabled {
		return nil, errors.New("nats: core NATS acknowledges nothing; unset JetStream.Disabled")
	}
	conn, err := connect(config.URL, append(slices.Clip(config.NatsOptions),
		nats.MaxReconnects(-1), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1)))
	if err != nil {
		return nil, err
	}
	settings := config.GetPublisherPublishConfig()
	settings.Marshaler = deduplicated{cmp.Or[stock.Marshaler](settings.Marshaler, &stock.NATSMarshaler{})}
	if settings.SubjectCalculator == nil {
		settings.SubjectCalculator = stock.DefaultSubjectCalculator
	}
	p := &Publisher{config: settings, logger: cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{}), conn: conn}
	for _, option := range options {
		option(p)
	}
	p.js, err = conn.JetStream(settings.JetStream.ConnectOptions...)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("nats: %w", err)
	}
	return p, nil
}

func connect(servers string, options []nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(servers, options...)
	if errors.As(err, new(*url.Error)) { // That error quotes the password.
		return nil, errors.New("nats: the URL is not of the form nats://user:password@host:4222")
	} else if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	return conn, nil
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
	for _, msg := range messages {
		if err := p.send(topic, msg); err != nil {
			return err
		}
	}
	return nil
}

func (p *Publisher) send(topic string, msg *message.Message) error {
	stream, err := p.prepare(msg.Context(), topic)
	if err != nil {
		return outbox.Unavailable(fmt.Errorf("nats: %w", err))
	}
	if stream.drops != nil {
		return stream.drops
	}
	encoded, err := p.config.Marshaler.Marshal(topic, msg)
	if err != nil {
		return fmt.Errorf("nats: marshal: %w", err)
	}
	ack, err := p.js.PublishMsg(encoded, p.config.JetStream.PublishOptions...)
	switch {
	case errors.Is(err, nats.ErrNoStreamResponse):
		p.topics.Delete(topic)
		if stream.notCreated != nil {
			return classify(stream.notCreated)
		}
		return fmt.Errorf("nats: no stream takes the subject %q; create one, or set JetStream.AutoProvision: %w", topic, err)
	case err != nil:
		return classify(fmt.Errorf("nats: publish: %w", err))
	case ack.Sequence == 0:
		// A cluster of NATS 2.10 notes an ID before it stores the message, and keeps the note if it then refuses that.
		return outbox.Unavailable(fmt.Errorf("nats: the stream %q knows the message's ID but has not stored it; "+
			"it may be full, and takes the message once it has room and its duplicate window has passed", ack.Stream))
	}
	return nil
}

func classify(err error) error {
	const messageTooLarge, headersTooLarge = 10054, 10097
	var refusal *nats.APIError
	refused := errors.As(err, &refusal)
	switch {
	case errors.Is(err, nats.ErrInvalidStreamName):
		return err
	case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject),
		refused && (refusal.ErrorCode == messageTooLarge || refusal.ErrorCode == headersTooLarge):
		return outbox.Permanent(err)
	}
	return outbox.Unavailable(err)
}

// Close disconnects. Calls that still wait for an acknowledgement fail.
func (p *Publisher) Close() error {
	p.conn.Close()
	return nil
}

// attributeEscaper percent-encodes a media type, which is printable ASCII, for CloudEvents.
var attributeEscaper = strings.NewReplacer(" ", "%20", `"`, "%22", "%", "%25")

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
	// Unlike the other bindings of CloudEvents, NATS's has the content type as an attribute.
	contentType := encoded.Header.Get("content-type")
	if contentType != "" && encoded.Header.Get("ce-specversion") != "" && encoded.Header.Get("ce-datacontenttype") == "" {
		encoded.Header.Set("ce-datacontenttype", attributeEscaper.Replace(contentType))
	}
	encoded.Header.Set(nats.MsgIdHdr, cmp.Or(msg.Metadata[outbox.MetadataReplayID], msg.UUID))
	return encoded, nil
}
