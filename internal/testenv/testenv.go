// Package testenv helps tests that boot a guest, must run in one, or need
// something else that `make test` provides.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/emulator"
)

// No test may download debug files from the servers that its user has named, nor
// depend on them. A test of debuginfod sets the variable itself.
var _ = os.Unsetenv("DEBUGINFOD_URLS")

// Kernels names the kernels that scripts/fetch-kernels unpacks.
var Kernels = []string{"6.1", "6.12"}

// ThisKernel stands for the machine's own kernel among them.
const ThisKernel = "here"

// RelayedAttribute marks a subtest that stands for a test which another process
// ran. Its value is that test's kernel, file and name, parted by spaces.
const RelayedAttribute = "relayed"

// RequireGuest skips a test outside a guest. Name such a test TestGuest...,
// and `make test` runs it on each of the Kernels.
func RequireGuest(t testing.TB) {
	t.Helper()
	if os.Getenv("BPFSH_GUEST") == "" {
		t.Skip("runs only in a guest; see docs/guests.md")
	}
	emulator.AvoidPageFaults()
}

// Slow skips a test under -short, which `make quick` uses.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// SkipIfUnsupported skips a test if err says that this kernel or these
// privileges lack something.
func SkipIfUnsupported(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, fault.ErrUnsupported) {
		t.Skip(err)
	}
}

// Check is SkipIfUnsupported, and ends the test as failed on any other error.
func Check(t testing.TB, err error) {
	t.Helper()
	SkipIfUnsupported(t, err)
	if err != nil {
		t.Fatal(err)
	}
}

// Kernel returns the image of one of the Kernels, if it can be booted here.
// A test that asks for one is Slow.
func Kernel(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the test kernels are for amd64")
	}
	if _, err := exec.LookPath("qemu-system-x86_64"); err != nil {
		Missing(t, "QEMU")
	}
	images, _ := filepath.Glob(filepath.Join(Root(t), ".cache/kernels", name, "boot/vmlinuz-*"))
	if len(images) == 0 {
		Missing(t, "kernel "+name)
	}
	return images[0]
}

// Missing skips a test for want of something that `make test` provides, and
// under `make test` fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("BPFSH_TEST_ALL") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s, which `make test` provides", what)
}

// RequireRoot calls Missing unless the test runs as root.
func RequireRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// RequireProgram calls Missing unless a program is on PATH.
func RequireProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		Missing(t, name)
	}
}

// Root returns the top of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

// OutputDir returns a temporary directory inside the checkout, where a guest
// that starts at Root can write.
func OutputDir(t testing.TB) string {
	t.Helper()
	bin := filepath.Join(Root(t), "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp(bin, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
