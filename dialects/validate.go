package dialects

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gormbox/gormbox/internal/textcheck"
	"github.com/gormbox/gormbox/outbox"
)

// watermillID is the header in which Watermill's marshalers carry a message's ID.
const watermillID = "_watermill_message_uuid"

var reservedMetadata = []string{
	outbox.MetadataEventType, outbox.MetadataAggregateType, outbox.MetadataAggregateID, outbox.MetadataOccurredAt, outbox.MetadataContentType,
	outbox.MetadataReplayID, watermillID,
}

const (
	defaultPayloadLimit  = 8 << 20
	defaultMetadataLimit = 64 << 10
	maxName              = 255
)

// validateLimits reports a limit that the tables cannot honour.
func validateLimits(l outbox.Limits) error {
	if l.Payload < 0 || l.Key < 0 || l.Metadata < 0 {
		return fmt.Errorf("outbox: Limits must not be negative: %+v", l)
	}
	if l.Key > textcheck.MaxKeyID {
		return fmt.Errorf("outbox: Limits.Key is %d, but the tables hold at most %d bytes", l.Key, textcheck.MaxKeyID)
	}
	return nil
}

// validate returns an [outbox.ErrInvalidEvent] that names the cause if m cannot be stored and delivered as it is.
func validate(m *outbox.Message, limits outbox.Limits) error {
	if strings.TrimSpace(m.EventType) == "" {
		return fmt.Errorf("%w: the event name is empty", outbox.ErrInvalidEvent)
	}
	err := cmp.Or(
		textcheck.Text("the event name", m.EventType, maxName),
		textcheck.Text("the aggregate type", m.Key.Type, textcheck.MaxKeyType),
		textcheck.Text("the aggregate ID", m.Key.ID, cmp.Or(limits.Key, textcheck.MaxKeyID)),
		textcheck.Text("the topic", m.Topic, maxName),
		textcheck.Text("the content type", m.ContentType, maxName),
		textcheck.Size("the payload", len(m.Payload), cmp.Or(limits.Payload, defaultPayloadLimit)),
		checkMetadata(m.Metadata, cmp.Or(limits.Metadata, defaultMetadataLimit)),
	)
	if err != nil {
		return fmt.Errorf("%w %.80q: %w", outbox.ErrInvalidEvent, m.EventType, err)
	}
	return nil
}

func checkMetadata(metadata map[string]string, limit int) error {
	size := 0
	for name, value := range metadata {
		if err := textcheck.Text("a metadata name", name, maxName); err != nil {
			return err
		}
		switch {
		case name == "":
			return errors.New("a metadata name is empty")
		case slices.ContainsFunc(reservedMetadata, func(reserved string) bool { return strings.EqualFold(reserved, name) }):
			return fmt.Errorf("the metadata name %q is reserved", name)
		case !utf8.ValidString(value):
			return fmt.Errorf("the metadata value of %q is not UTF-8 text", name)
		}
		size += len(name) + len(value)
	}
	return textcheck.Size("the metadata", size, limit)
}
