package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// A stand-in for a debug kernel. The layout is that of struct open_how, which
// is fixed, but no kernel has these names.
const smallVmlinux = `
struct request { unsigned long long open_flags, open_mode, resolve; };
long do_sys_openat2(int folder, const char *path, struct request *request) { return 0; }
`

const probeThroughConvertedTypes = `
run(["mount", "-t", "tmpfs", "none", "/sys/kernel/btf"])
assert.fails(lambda: btf.open("/sys/kernel/btf/vmlinux"), "no such file")
opens = maps.counter()

def on_open(ctx):
    if str(ctx.path) == "/tmp/probed":
        opens[ctx.folder, ctx.request.open_flags & 0o3777, ctx.request.open_mode] += 1

child = spawn(["sh", "-c", ": > /tmp/probed; : >> /tmp/probed; : >> /tmp/probed"])
link = attach("kprobe:do_sys_openat2", on_open, pid=child.pid)
child.wait()
assert.eq(dict(opens.items()), {(-100, 0o1101, 0o666): 1, (-100, 0o2101, 0o666): 2})
print("read through", btf.kernel["request"].name)
`

// The script first hides the kernel's own BTF, so the probe has only the DWARF to go by.
func TestBTFOptionTypesAKprobe(t *testing.T) {
	cmd, _ := bpfshInGuest(t, "--btf", "vmlinux", "-e", probeThroughConvertedTypes)
	testenv.RequireProgram(t, "gcc")
	source := filepath.Join(cmd.Dir, "vmlinux.c")
	if err := os.WriteFile(source, []byte(smallVmlinux), 0o644); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("gcc", "-g", "-c", "-o", filepath.Join(cmd.Dir, "vmlinux"), source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "read through request\n") {
		t.Errorf("%v\n%s", err, output)
	}
}
