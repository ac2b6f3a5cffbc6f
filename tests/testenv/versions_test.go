package testenv_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/tests/testenv"
)

// versionsIn returns the modules, with their versions, that the product is compiled from in a folder's module.
func versionsIn(t *testing.T, folder string) []string {
	const format = "{{with .Module}}{{if .Version}}{{.Path}}@{{.Version}}{{end}}{{end}}"
	packages := []string{"cmd/...", "dialects/...", "examples/...", "gormplugin", "outbox/...", "watermilladapter/..."}
	args := []string{"list", "-C", folder, "-deps", "-f", format}
	for _, name := range packages {
		args = append(args, testenv.Module+"/"+name)
	}
	output, err := exec.CommandContext(t.Context(), "go", args...).Output()
	require.NoError(t, err)
	return strings.Fields(string(output))
}

// A test tool can raise a module that the product uses, and so hide that module's faults from all tests.
func TestTestsRunOnTheVersionsThatShip(t *testing.T) {
	shipped := versionsIn(t, "../..")
	require.NotEmpty(t, shipped)
	tested := versionsIn(t, "..")
	for _, module := range shipped {
		require.Contains(t, tested, module, "give tests/go.mod the root's version")
	}
}
