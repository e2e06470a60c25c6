package tests

import (
	"testing"
)

func TestToolKillsnoop(t *testing.T)      { onThisKernel(t, checkKillsnoop) }
func TestGuestToolKillsnoop(t *testing.T) { onGuestKernel(t, checkKillsnoop) }

func checkKillsnoop(t *testing.T) {
	rows := traceWorkload(t, "killsnoop", "signals")
	self := int(rows.expect(t, 1, "signal", "SIGHUP", "target", 1<<30, "error", "ESRCH")[0].number("pid"))
	rows.expect(t, 1, "signal", "SIGUSR1", "target", self, "call", "kill", "error", nil)
	rows.expect(t, 1, "signal", "SIGUSR2", "target", self, "call", "pidfd_send_signal", "error", nil)
}
