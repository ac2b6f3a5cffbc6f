package bench

import (
	"flag"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

var (
	full    = flag.Bool("full", false, "do all the work, and print the figures")
	rounds  = flag.Int("rounds", 3, "how often each contender runs")
	chart   = flag.String("chart", "", "the file for a chart of the drain rates")
	profile = flag.String("profile", "", "the file for a CPU profile of the last drain, without its set-up")
)

func scaled[N int | time.Duration](n N) N {
	if *full {
		return n
	}
	return max(n/100, 1)
}

// contender makes one measurement, with a value for each unit of its comparison.
type contender struct {
	name    string
	measure func(*testing.T) []float64
}

// result has a contender's medians.
type result struct {
	name    string
	medians []float64
}

// compare lets the contenders take turns, and prints each one's medians, ranges and ratios to the first.
// A ratio is the median of those within a round, which keeps the machine's drift out.
func compare(t *testing.T, times int, units []string, contenders ...contender) []result {
	if !*full {
		times = 1
	}
	runs := make([][][]float64, len(contenders))
	for round := range times {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			runtime.GC()
			t.Run(contenders[i].name, func(t *testing.T) { runs[i] = append(runs[i], contenders[i].measure(t)) })
		}
	}
	var (
		results []result
		report  strings.Builder
	)
	fmt.Fprintf(&report, "\n%s\n", strings.ReplaceAll(strings.TrimPrefix(t.Name(), "Test"), "_", " "))
	for i, c := range contenders {
		if len(runs[i]) == 0 {
			continue
		}
		r := result{name: c.name}
		fmt.Fprintf(&report, "  %-28s", c.name)
		for u, unit := range units[:len(runs[i][0])] {
			var values, ratios []float64
			for round, run := range runs[i] {
				if values = append(values, run[u]); i > 0 && round < len(runs[0]) {
					ratios = append(ratios, runs[0][round][u]/run[u])
				}
			}
			r.medians = append(r.medians, median(values))
			fmt.Fprintf(&report, " %9s %s (%s–%s)", figure(r.medians[u]), unit, figure(slices.Min(values)), figure(slices.Max(values)))
			if len(ratios) > 0 {
				fmt.Fprintf(&report, " [%s is %.2f×]", contenders[0].name, median(ratios))
			}
		}
		report.WriteString("\n")
		results = append(results, r)
	}
	if *full {
		fmt.Print(report.String())
	}
	return results
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// figure keeps three significant digits.
func figure(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.3g", value)
	}
	unit := math.Pow(10, math.Floor(math.Log10(value))-2)
	return display.Count(outbox.Count{N: int64(math.Round(value/unit) * unit)})
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
