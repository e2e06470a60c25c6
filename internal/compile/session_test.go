package compile_test

import (
	"io"
	"testing"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/internal/testenv"
	"github.com/bpfsh/bpfsh/runtime"
)

func newSession(t *testing.T, library runtime.Library, stderr io.Writer) *runtime.Session {
	t.Helper()
	session, err := runtime.New(runtime.Options{Library: library, Stderr: stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close(t.Context()) })
	return session
}

// newLoadingSession skips the test unless this user can load programs.
func newLoadingSession(t *testing.T, stderr io.Writer) *runtime.Session {
	t.Helper()
	session := newSession(t, builtins.Library(), stderr)
	err := session.ExecFile(t.Context(), "can_load.star", []byte(`program(lambda: 0, "rawtracepoint")`))
	testenv.Check(t, err)
	return session
}
