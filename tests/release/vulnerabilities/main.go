// Command vulnerabilities checks the packages that a module imports against Go's vulnerability reports:
//
//	vulnerabilities FOLDER
//
// It takes the newest reports from the module golang.org/x/vulndb, so it needs only a module proxy.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
)

const govulncheck = "golang.org/x/vuln/cmd/govulncheck@v1.11.0"

// accepted has the reports against OpenTelemetry's SDK, whose upgrade breaks applications that use its unstable
// modules. No package for applications imports it: the command uses its metrics, and one example its traces.
var accepted = map[string]string{
	"GO-2026-4394": "resource.WithHostID on macOS, which nothing calls",
	"GO-2026-5426": "resource.WithHostID on BSD, which nothing calls",
	"GO-2026-6505": "the OTLP and Zipkin exporters, which nothing imports",
	"GO-2026-6616": "limits on the attributes of spans, which nothing sets",
}

// finding is a line of govulncheck's output.
type finding struct {
	Finding struct {
		OSV          string
		FixedVersion string `json:"fixed_version"`
		Trace        []struct{ Module, Version, Package string }
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: vulnerabilities FOLDER")
	}
	found, err := scan(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	open, ofGo := 0, 0
	for _, id := range slices.Sorted(maps.Keys(found)) {
		f := found[id].Finding
		switch in := f.Trace[0]; {
		case in.Module == "stdlib":
			ofGo++
		case accepted[id] != "":
			fmt.Printf("%s in %s is accepted: it concerns %s\n", id, in.Module, accepted[id])
		default:
			open++
			fmt.Printf("%s: raise %s from %s to %s\n", id, in.Module, in.Version, f.FixedVersion)
		}
	}
	fmt.Printf("%d open reports; %d more concern this machine's Go, which go.mod does not choose\n", open, ofGo)
	if open > 0 {
		os.Exit(1)
	}
}

// scan returns the findings in imported packages, by their reports' IDs.
func scan(folder string) (map[string]finding, error) {
	download, err := goCommand(os.TempDir(), "mod", "download", "-json", "golang.org/x/vulndb@latest")
	if err != nil {
		return nil, err
	}
	var reports struct{ Dir, Version string }
	if err := download.Decode(&reports); err != nil {
		return nil, err
	}
	fmt.Println("reports of", reports.Version)
	lines, err := goCommand(folder, "run", govulncheck, "-db", "file://"+reports.Dir+"/data/osv", "-scan", "package", "-format", "json", "./...")
	if err != nil {
		return nil, err
	}
	found := map[string]finding{}
	for lines.More() {
		var line finding
		if err := lines.Decode(&line); err != nil {
			return nil, err
		}
		if trace := line.Finding.Trace; len(trace) > 0 && trace[0].Package != "" {
			found[line.Finding.OSV] = line
		}
	}
	return found, nil
}

func goCommand(folder string, args ...string) (*json.Decoder, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = folder, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return json.NewDecoder(bytes.NewReader(output)), nil
}
