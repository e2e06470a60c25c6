package tests

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// shellIn runs a shell command in a folder, and returns its stdout.
func shellIn(t *testing.T, folder, command string, args ...string) string {
	t.Helper()
	return outputIn(t, folder, "bash", append([]string{"-euo", "pipefail", "-c", command, "bash"}, args...)...)
}

// requireDist leaves these tests to `make test-dist`, since each is a build.
func requireDist(t *testing.T) string {
	if os.Getenv("BPFSH_TEST_DIST") == "" {
		t.Skip("`make test-dist` runs it")
	}
	t.Parallel()
	return testenv.Root(t)
}

func checkInstalled(t *testing.T, program, examples, version string) {
	empty := t.TempDir()
	if got := shellIn(t, empty, `"$1" --version`, program); got != "bpfsh "+version {
		t.Errorf("--version gives %q, want %q", got, version)
	}
	if os.Geteuid() != 0 {
		t.Skip("the rest needs root")
	}
	counts := shellIn(t, empty, `"$1" tool syscount -- dd if=/dev/zero of=/dev/null bs=1 count=777 status=none`, program)
	if !slices.ContainsFunc(strings.Split(counts, "\n"), func(line string) bool {
		return slices.Contains(strings.Fields(line), "write") && slices.Contains(strings.Fields(line), "777")
	}) {
		t.Errorf("syscount did not count 777 writes:\n%s", counts)
	}
	if shellIn(t, empty, `"$1" "$2/count_writes.star"`, program, examples) == "" {
		t.Error("the example printed nothing")
	}
}

func TestInstallFromPackage(t *testing.T) {
	repo := requireDist(t)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch, func(t *testing.T) {
			root := t.TempDir()
			version := shellIn(t, repo+"/dist", `sha256sum --quiet -c SHA256SUMS
				dpkg-deb -x bpfsh_*_$1.deb "$2"
				cmp bpfsh-linux-$1 "$2/usr/bin/bpfsh"
				dpkg-deb -f bpfsh_*_$1.deb Version`, arch, root)
			program := filepath.Join(root, "usr/bin/bpfsh")
			file, err := elf.Open(program)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			if file.Machine != machine || file.Section(".interp") != nil || file.Section(".dynamic") != nil {
				t.Errorf("the program is not static, or is for %v", file.Machine)
			}
			if arch != runtime.GOARCH {
				return
			}
			for command, want := range map[string]string{
				`man --warnings -l usr/share/man/man1/bpfsh.1.gz 2>&1 | sed -n 1p`:  "BPFSH(1)",
				`man -l usr/share/man/man1/bpfsh.1.gz`:                              "--kernel VMLINUZ",
				`. usr/share/bash-completion/completions/bpfsh; complete -p bpfsh`:  "-F __start_bpfsh",
				`usr/bin/bpfsh __complete tool opens`:                               "opensnoop",
				`usr/bin/bpfsh-pahole --version`:                                    "v1.",
				`cat usr/share/{zsh,fish}/vendor*/*`:                                "#compdef bpfsh",
				`cat usr/share/doc/bpfsh/copyright`:                                 "== go.starlark.net ==",
				`cd usr/lib/python3/*/; /usr/bin/python3 -Bc 'help("bpfsh_magic")'`: "class Session",
			} {
				if got := shellIn(t, root, command); !strings.Contains(got, want) {
					t.Errorf("%s gave no %q:\n%.500s", command, want, got)
				}
			}
			checkInstalled(t, program, root+"/usr/share/doc/bpfsh/examples", version)
		})
	}
}

func TestInstallFromClone(t *testing.T) {
	repo, folder := requireDist(t), t.TempDir()
	// The clone is gone by the time that its program runs.
	version := shellIn(t, folder, `git -c safe.directory='*' clone -q "file://$1" clone
		make -s -C clone install PREFIX="$PWD/prefix" >&2
		cp -r clone/examples .
		clone/scripts/version
		rm -rf clone`, repo)
	checkInstalled(t, folder+"/prefix/bin/bpfsh", folder+"/examples", version)
}
