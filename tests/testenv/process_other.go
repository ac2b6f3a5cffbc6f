//go:build !linux

package testenv

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd, bool) {}

func handOver(string) error { return nil }

func killGroup(leader *os.Process) { _ = leader.Kill() }
