package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

const nobody = 65534

// isolate gives cmd a process group of its own and, if asked, keeps it from running as root.
// It ends with this process, as a test that times out cleans nothing up.
func isolate(cmd *exec.Cmd, unprivileged bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if unprivileged && os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

// handOver lets an unprivileged process write to dir.
func handOver(dir string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // The group may be gone already.
}
