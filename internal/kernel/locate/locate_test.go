package locate

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestLibraryByShortName(t *testing.T) {
	testenv.RequireProgram(t, "gcc")
	path := filepath.Join(t.TempDir(), "libsample.so.1")
	if output, err := exec.Command("gcc", "-shared", "-o", path, "-xc", os.DevNull).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Setenv("LD_LIBRARY_PATH", filepath.Dir(path))
	for name, want := range map[string]string{"libsample": path, "sample": path, "libsample.so": path, "libsamp": ""} {
		if got, _ := Binary(name, ""); got != want {
			t.Errorf("Binary(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestMappedFileComesFirst(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Binary(filepath.Base(self), "/proc/self"); got != self {
		t.Errorf("got %q, %v; want %q", got, err, self)
	}
}
