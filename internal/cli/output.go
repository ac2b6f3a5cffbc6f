package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// printJSON also escapes what JSON allows but a terminal would obey.
func (a *app) printJSON(value any) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(a.stdout)
	return err
}

// printTable aligns the cells, and keeps each of them text.
func (a *app) printTable(rows ...[]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = display.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// maxNameCell is how many characters of a name a table shows.
const maxNameCell = 48

// nameCell is a name for a column. A long one loses its middle, since names tend to differ at their ends.
func nameCell(text string) string {
	runes := []rune(quoteUnclear(text))
	if len(runes) <= maxNameCell {
		return string(runes)
	}
	return string(runes[:maxNameCell/2]) + "…" + string(runes[len(runes)-maxNameCell/2+1:])
}

// quoteUnclear quotes a name that could be taken for another, such as one that ends in a space.
func quoteUnclear(text string) string {
	quoted := strconv.Quote(text)
	if quoted != `"`+text+`"` || strings.ContainsFunc(text, unicode.IsSpace) {
		return quoted
	}
	return text
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func eventCount(count outbox.Count) string {
	if count.N == 1 {
		return "1 event"
	}
	return display.Count(count) + " events"
}

// tally adds counts up, and lists them as " (2 dead, 1 handled)", or as "" if all are zero.
func tally(scope display.Scope, counts map[outbox.State]outbox.Count) (total outbox.Count, byState string) {
	var parts []string
	for _, state := range outbox.StoredStates() {
		if count := counts[state]; count.N > 0 {
			total = outbox.Count{N: total.N + count.N, Estimated: total.Estimated || count.Estimated}
			parts = append(parts, display.Count(count)+" "+scope.State(state))
		}
	}
	if len(parts) == 0 {
		return total, ""
	}
	return total, " (" + strings.Join(parts, ", ") + ")"
}
