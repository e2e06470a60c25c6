package tests

import (
	"testing"
)

func TestToolFileslower(t *testing.T)      { onThisKernel(t, checkFileslower) }
func TestGuestToolFileslower(t *testing.T) { onGuestKernel(t, checkFileslower) }

func checkFileslower(t *testing.T) {
	rows := traceWorkload(t, "fileslower --min-us 0", "known file").expect(t, 11, "comm", "filer", "path", knownFile)
	rows.expect(t, 3, "op", "write", "bytes", 100, "error", nil)
	rows.expect(t, 1, "op", "read", "bytes", 10)
	rows.expect(t, 2, "op", "fsync", "bytes", nil)
	if !inGuest() {
		traceWorkload(t, "fileslower --min-us 600000000", "known file").expect(t, 0)
	}
}
