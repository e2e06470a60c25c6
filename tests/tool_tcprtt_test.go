package tests

import (
	"testing"
)

func TestToolTcprtt(t *testing.T)      { onThisKernel(t, checkTcprtt) }
func TestGuestToolTcprtt(t *testing.T) { onGuestKernel(t, checkTcprtt) }

// Each of ten requests and ten answers is acknowledged once.
func checkTcprtt(t *testing.T) {
	rows := traceWorkload(t, "tcprtt --by-address", "own network", "pair", "exchange")
	rows.expect(t, 1).expect(t, 1, "raddr", "127.0.0.1", "count", 20, "unit", "us")
}
