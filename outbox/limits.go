package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

var reservedMetadata = []string{
	MetadataEventType, MetadataAggregateType, MetadataAggregateID, MetadataOccurredAt, MetadataContentType,
	MetadataReplayID, "_watermill_message_uuid",
}

// Limits bounds the size of a message, in bytes. Zero fields take the defaults.
type Limits struct {
	// Payload defaults to 8 MiB.
	Payload int
	// Key bounds the aggregate ID. It defaults to 512, the most that the tables hold.
	Key int
	// Metadata bounds all names and values together. It defaults to 64 KiB.
	Metadata int
}

const (
	defaultPayloadLimit  = 8 << 20
	defaultMetadataLimit = 64 << 10
	maxKeyID             = 512
	maxKeyType           = 128
	maxName              = 255
)

// Validate reports a limit that the tables cannot honour.
func (l Limits) Validate() error {
	if l.Payload < 0 || l.Key < 0 || l.Metadata < 0 {
		return fmt.Errorf("outbox: Limits must not be negative: %+v", l)
	}
	if l.Key > maxKeyID {
		return fmt.Errorf("outbox: Limits.Key is %d, but the tables hold at most %d bytes", l.Key, maxKeyID)
	}
	return nil
}

// Validate returns an [ErrInvalidEvent] that names the cause if m cannot be stored and delivered as it is.
func (m *Message) Validate(limits Limits) error {
	if strings.TrimSpace(m.EventType) == "" {
		return fmt.Errorf("%w: the event name is empty", ErrInvalidEvent)
	}
	err := cmp.Or(
		checkText("the event name", m.EventType, maxName),
		checkText("the aggregate type", m.Key.Type, maxKeyType),
		checkText("the aggregate ID", m.Key.ID, cmp.Or(limits.Key, maxKeyID)),
		checkText("the topic", m.Topic, maxName),
		checkText("the content type", m.ContentType, maxName),
		checkSize("the payload", len(m.Payload), cmp.Or(limits.Payload, defaultPayloadLimit)),
		checkMetadata(m.Metadata, cmp.Or(limits.Metadata, defaultMetadataLimit)),
	)
	if err != nil {
		return fmt.Errorf("%w %.80q: %w", ErrInvalidEvent, m.EventType, err)
	}
	return nil
}

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s has %d bytes, over the limit of %d", what, size, limit)
	}
	return nil
}

func checkText(what, text string, limit int) error {
	if err := checkSize(what, len(text), limit); err != nil {
		return err
	}
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text without NUL", what)
	}
	return nil
}

func checkMetadata(metadata map[string]string, limit int) error {
	size := 0
	for name, value := range metadata {
		if err := checkText("a metadata name", name, maxName); err != nil {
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
	return checkSize("the metadata", size, limit)
}
