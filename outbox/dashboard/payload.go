package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gormbox/gormbox/internal/display"
)

const (
	// A page shows so many bytes.
	longestText, longestHex = 64 << 10, 16 << 10
	hexLine                 = 16
)

// payloadView is the part of a payload that one page shows.
type payloadView struct {
	Text string
	Hex  bool
	// From and To bound that part. Partial is true if it is not all.
	From, To int
	Partial  bool
	// Next is empty but for a hex view that goes on.
	AsText, AsHex, Next, Download template.URL
}

func viewOf(payload []byte, in scope, query url.Values) *payloadView {
	as := func(format, from string) template.URL {
		values := maps.Clone(query)
		values["as"], values["from"] = []string{format}, []string{from}
		return in.link(values) + "#body"
	}
	view := &payloadView{
		Hex: query.Get("as") == "hex" || query.Get("as") == "" && isBinary(payload), AsText: as("text", ""), AsHex: as("hex", ""),
		Download: in.link(url.Values{"view": {"payload"}, "event": {query.Get("event")}}),
	}
	if view.Hex {
		view.From = int(min(max(number(query.Get("from")), 0), int64(len(payload))))
		view.To = min(view.From+longestHex, len(payload))
		view.Text = hexDump(payload[view.From:view.To], view.From)
		if view.To < len(payload) {
			view.Next = as("hex", strconv.Itoa(view.To))
		}
	} else {
		view.To = min(len(payload), longestText)
		for view.To < len(payload) && view.To > longestText-utf8.UTFMax && !utf8.RuneStart(payload[view.To]) {
			view.To--
		}
		view.Text = readable(payload[:view.To])
	}
	view.Partial = view.To-view.From < len(payload)
	return view
}

func isBinary(payload []byte) bool {
	return !utf8.Valid(payload) || bytes.ContainsFunc(payload, func(r rune) bool { return r < ' ' && r != '\n' && r != '\r' && r != '\t' })
}

// hexDump numbers its lines from an offset, which hex.Dump cannot.
func hexDump(data []byte, offset int) string {
	var out strings.Builder
	for at := 0; at < len(data); at += hexLine {
		line := bytes.Clone(data[at:min(at+hexLine, len(data))])
		fmt.Fprintf(&out, "%08x  %-*s ", offset+at, 3*hexLine, fmt.Sprintf("% x", line))
		for i, b := range line {
			if b < ' ' || b > '~' {
				line[i] = '.'
			}
		}
		fmt.Fprintf(&out, "%s\n", line)
	}
	return out.String()
}

// readable indents JSON without decoding it, so that no number is rounded.
func readable(payload []byte) string {
	const mostBrackets = 500 // Indenting deep nesting would take the square of its size.
	var indented bytes.Buffer
	if bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) < mostBrackets && json.Indent(&indented, payload, "", "  ") == nil {
		payload = indented.Bytes()
	}
	return display.Block(string(payload))
}

// download is a file to save.
type download struct {
	name string
	data []byte
}

func (d *Dashboard) payload(r *http.Request, in scope) (page, error) {
	if d.config.HidePayloads {
		return page{}, problem{http.StatusForbidden, "Payloads are hidden."}
	}
	entry, err := linkedEvent(r, in)
	return page{download: &download{fmt.Sprintf("payload-%d.bin", entry.Seq), entry.Payload}}, err
}

// send never uses the event's own content type, under which a browser could run it.
func (f *download) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment; filename="+f.name)
	w.Header().Set("Content-Length", strconv.Itoa(len(f.data)))
	_, _ = w.Write(f.data) // The client has left.
}
