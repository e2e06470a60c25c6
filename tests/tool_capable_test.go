package tests

import (
	"testing"
)

func TestToolCapable(t *testing.T)      { onThisKernel(t, checkCapable) }
func TestGuestToolCapable(t *testing.T) { onGuestKernel(t, checkCapable) }

func checkCapable(t *testing.T) {
	rows := traceWorkload(t, "capable", "capability").expect(t, 2, "capability", "CAP_SYS_CHROOT")
	rows[:1].expect(t, 1, "result", "granted")
	rows[1:].expect(t, 1, "result", "denied")
}
