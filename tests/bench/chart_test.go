package bench

import (
	"fmt"
	"html"
	"os"
	"strings"
)

type chartGroup struct {
	title   string
	results []result
}

// drawChart writes an SVG of bars. Each group has a scale of its own.
func drawChart(path string, groups []chartGroup) error {
	const left, longest, row = 160, 460, 24
	var body strings.Builder
	y := 8
	for _, group := range groups {
		y += row
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s, events a second</text>`+"\n", y, html.EscapeString(group.title))
		peak := 0.0
		for _, r := range group.results {
			peak = max(peak, r.medians[0])
		}
		for i, r := range group.results {
			y += row
			width, colour := longest*r.medians[0]/peak, "#aab2c0"
			if i == 0 {
				colour = "#2f5bd7"
			}
			fmt.Fprintf(&body, `<text x="16" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="16" rx="2" fill="%s"/><text x="%.0f" y="%[1]d">%[8]s</text>`+"\n",
				y, html.EscapeString(r.name), left, y-13, width, colour, left+width+8, figure(r.medians[0]))
		}
		y += row / 2
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="13" fill="#1a1f29">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s</svg>
`, y+8, body.String()), 0o644)
}
