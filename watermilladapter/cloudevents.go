package watermilladapter

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/outbox"
)

// CloudEvents makes every message a CloudEvent in binary mode: the attributes
// are metadata, and the payload stays as it is.
type CloudEvents struct {
	// Source names the producer, as a URI reference such as "/shop". It is required.
	Source string
	// Prefix starts each attribute's name. It defaults to Kafka's "ce_"; NATS has "ce-" and AMQP "cloudEvents_".
	// With "ce-" the values are percent-encoded, as the bindings of NATS and HTTP ask.
	Prefix string
}

func (c *CloudEvents) validate() error {
	if c == nil {
		return nil
	}
	if _, err := url.Parse(c.Source); err != nil || c.Source == "" {
		return errors.New(`outbox: CloudEvents.Source must be a URI reference, such as "/shop"`)
	}
	return nil
}

func (c *CloudEvents) annotate(msg *message.Message, m *outbox.Message) {
	if c == nil {
		return
	}
	prefix := cmp.Or(c.Prefix, "ce_")
	set := func(name, value string) {
		if prefix == "ce-" {
			value = percentEncode(value)
		}
		if value != "" {
			msg.Metadata[prefix+name] = value
		}
	}
	set("specversion", "1.0")
	set("id", m.ID)
	set("source", c.Source)
	set("type", m.EventType)
	set("subject", m.Key.ID)
	set("time", msg.Metadata[outbox.MetadataOccurredAt])
	set("traceparent", m.Metadata["traceparent"])
	set("tracestate", m.Metadata["tracestate"])
	msg.Metadata["content-type"] = m.ContentType
}

// percentEncode escapes spaces, double quotes, percent signs and all that is not printable ASCII.
func percentEncode(value string) string {
	var encoded []byte
	for _, b := range []byte(value) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			encoded = fmt.Appendf(encoded, "%%%02X", b)
		} else {
			encoded = append(encoded, b)
		}
	}
	return string(encoded)
}
