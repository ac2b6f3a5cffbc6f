package dashboard

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"

	"github.com/gormbox/gormbox/outbox"
)

// Links and forms carry the events that they mean, so that any replica can take the next request.
// Each event is the distance from the position before it, as a varint, and then the hash of its ID.

const hashSize = 8

var errBadSelection = problem{http.StatusBadRequest, "The link or the form does not name its events properly. Open the list again."}

func encodeSelection(selection outbox.Selection) string {
	var (
		data     []byte
		previous int64
	)
	for _, mark := range selection {
		data = binary.AppendVarint(data, mark.Seq-previous)
		data = binary.BigEndian.AppendUint64(data, mark.IDHash)
		previous = mark.Seq
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

func encodeEntry(entry outbox.Entry) string {
	return encodeSelection(outbox.Selection{outbox.MarkOf(entry.Seq, entry.ID)})
}

// decodeSelection joins the values of a field. Each must name at least one event.
func decodeSelection(values []string) (selection outbox.Selection, _ error) {
	for _, value := range values {
		data, err := base64.RawURLEncoding.DecodeString(value)
		if err != nil || len(data) == 0 {
			return nil, errBadSelection
		}
		for seq := int64(0); len(data) > 0; {
			distance, size := binary.Varint(data)
			if size <= 0 || len(data) < size+hashSize {
				return nil, errBadSelection
			}
			seq += distance
			selection = append(selection, outbox.Mark{Seq: seq, IDHash: binary.BigEndian.Uint64(data[size:])})
			data = data[size+hashSize:]
		}
	}
	return selection, nil
}
