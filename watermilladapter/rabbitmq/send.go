package rabbitmq

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/outbox"
)

const (
	maxShortString = 255
	// A header frame holds this much besides the texts: in all, and for each header.
	frameOverhead, headerOverhead = 512, 16
)

// send checks a message and writes it. A message that the broker must refuse would take its neighbours down.
func (c *connection) send(ctx context.Context, ch *channel, to *route, msg *message.Message) (sending, error) {
	publishing, err := c.config.Marshaler.Marshal(msg)
	if err != nil {
		return sending{}, fmt.Errorf("rabbitmq: marshal: %w", err)
	}
	publishing.DeliveryMode = amqp091.Persistent
	// CloudEvents has the content type in a property, where Watermill's marshaler makes only a header.
	if contentType := msg.Metadata["content-type"]; publishing.ContentType == "" && len(contentType) <= maxShortString {
		publishing.ContentType = contentType
	}
	if err := c.checkHeaders(publishing); err != nil {
		return sending{}, outbox.Permanent(fmt.Errorf("rabbitmq: %w", err))
	}
	if err := c.checkBody(publishing.Body); err != nil {
		return sending{}, err
	}
	if err := c.socket.AwaitRoom(ctx); err != nil {
		return sending{}, outbox.Unavailable(fmt.Errorf("rabbitmq: the broker does not read: %w", err))
	}
	confirm, err := ch.amqp.PublishWithDeferredConfirm(to.exchange, to.key, !c.dropUnroutable, false, publishing)
	if err != nil {
		return sending{}, outbox.Unavailable(fmt.Errorf("rabbitmq: publish: %w", err))
	}
	return sending{to, publishing.Headers, publishing.Body, confirm}, nil
}

func (c *connection) checkHeaders(p amqp091.Publishing) error {
	size := frameOverhead
	for _, property := range []string{p.ContentType, p.ContentEncoding, p.CorrelationId, p.ReplyTo, p.MessageId, p.Type, p.AppId} {
		size += len(property)
		if len(property) > maxShortString {
			return fmt.Errorf("a property has %d bytes, over AMQP's limit of %d", len(property), maxShortString)
		}
	}
	for name, value := range p.Headers {
		text, isText := value.(string)
		switch {
		case len(name) > maxShortString:
			return fmt.Errorf("the metadata name %.40q is over AMQP's limit of %d bytes", name, maxShortString)
		case name == "BCC", name == "CC" && isText:
			return fmt.Errorf("the metadata name %q is reserved for routing", name)
		}
		size += headerOverhead + len(name) + len(text)
	}
	if limit := c.amqp.Config.FrameSize; limit > 0 && size > limit {
		return fmt.Errorf("the metadata takes %d bytes, over the frame size of %d", size, limit)
	}
	return p.Headers.Validate()
}

func (c *connection) checkBody(body []byte) error {
	if limit := c.maxBody.Load(); limit > 0 && int64(len(body)) > limit {
		return outbox.Permanent(fmt.Errorf("rabbitmq: the payload has %d bytes, over the broker's max_message_size of %d", len(body), limit))
	}
	return nil
}
