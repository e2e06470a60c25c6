package compile_test

import (
	"io"
	"testing"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/internal/testenv"
	"github.com/bpfsh/bpfsh/runtime"
)

// newSession skips the test unless this user can load programs.
func newSession(t *testing.T, stderr io.Writer) *runtime.Session {
	t.Helper()
	session, err := runtime.New(runtime.Options{Library: builtins.Library(), Stderr: stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close(t.Context()) })
	err = session.ExecFile(t.Context(), "can_load.star", []byte(`program(lambda: 0, "rawtracepoint")`))
	testenv.Check(t, err)
	return session
}
