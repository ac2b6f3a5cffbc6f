package cli

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// payloadText is a payload for a terminal.
func payloadText(payload []byte) string {
	if !utf8.Valid(payload) {
		return strings.TrimSuffix(hex.Dump(payload), "\n")
	}
	return display.Block(string(payload))
}

// writePayload writes the exact bytes to a new file that only its owner can read, or to the standard output for "-".
func (a *app) writePayload(e outbox.Entry, path string) error {
	if path == "-" {
		if isTerminal(a.stdout) {
			return usageError("a terminal would obey the payload's control characters; redirect the output, or give --payload a file")
		}
		_, err := a.stdout.Write(e.Payload)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("--payload needs a file that it can create: %w", err)
	}
	_, err = file.Write(e.Payload)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	if a.json {
		return a.printJSON(map[string]any{"file": path, "bytes": len(e.Payload)})
	}
	return a.printTable([]string{fmt.Sprintf("Wrote %s bytes to %s.", display.Count(outbox.Count{N: int64(len(e.Payload))}), path)})
}
