// Package textcheck says why a value cannot be stored.
package textcheck

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Size refuses more than limit bytes.
func Size(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%s has %d bytes, over the limit of %d", what, size, limit)
	}
	return nil
}

// Text also refuses what a text column cannot hold.
func Text(what, text string, limit int) error {
	if err := Size(what, len(text), limit); err != nil {
		return err
	}
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text without NUL", what)
	}
	return nil
}
