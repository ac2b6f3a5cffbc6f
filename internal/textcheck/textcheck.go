// Package textcheck says why a value cannot be stored, and what can stand for it.
package textcheck

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The bytes that a key's columns hold.
const (
	MaxKeyType = 128
	MaxKeyID   = 512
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

// Fit replaces a text that a column would cut or refuse with its [Digest].
func Fit(text string, limit int) string {
	if Text("", text, limit) == nil {
		return text
	}
	return Digest(text)
}

// Digest stands for a text, and does not show it.
func Digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
