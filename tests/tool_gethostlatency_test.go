package tests

import (
	"testing"
)

func TestToolGethostlatency(t *testing.T)      { onThisKernel(t, checkGethostlatency) }
func TestGuestToolGethostlatency(t *testing.T) { onGuestKernel(t, checkGethostlatency) }

func checkGethostlatency(t *testing.T) {
	rows := traceCommand(t, "gethostlatency", buildToolProgram(t, "gcc", "lookups.c")).expect(t, 6)
	rows.expect(t, 1, "call", "getaddrinfo", "host", "127.0.0.2", "error", nil)
	rows.expect(t, 1, "call", "getaddrinfo", "host", "no number", "error", "EAI_NONAME")
	rows.expect(t, 1, "call", "gethostbyname", "host", "127.0.0.3", "error", nil)
	rows.expect(t, 1, "call", "gethostbyname2", "host", "127.0.0.4", "error", "failed")
	rows.expect(t, 1, "call", "gethostbyname_r", "host", "127.0.0.5", "error", nil)
	rows.expect(t, 1, "call", "gethostbyname2_r", "host", "127.0.0.6", "error", "failed")
}
