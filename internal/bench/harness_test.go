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
			var values []float64
			for _, run := range runs[i] {
				values = append(values, run[u])
			}
			slices.Sort(values)
			r.medians = append(r.medians, values[len(values)/2])
			fmt.Fprintf(&report, " %9s %s (%s–%s)", figure(r.medians[u]), unit, figure(values[0]), figure(values[len(values)-1]))
			if len(results) > 0 {
				fmt.Fprintf(&report, " [%s is %.2f×]", results[0].name, results[0].medians[u]/r.medians[u])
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

// figure keeps three significant digits.
func figure(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.3g", value)
	}
	unit := math.Pow(10, math.Floor(math.Log10(value))-2)
	return display.Count(outbox.Count{N: int64(math.Round(value/unit) * unit)})
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
