package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

// TestInstallInDebian does with the .deb what the docs say to, in a Debian that has nothing else.
func TestInstallInDebian(t *testing.T) {
	repo := requireDist(t)
	testenv.RequireRoot(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest is an x86-64 one")
	}
	root, work, scripts := filepath.Join(t.TempDir(), "root"), t.TempDir(), repo+"/tests/testdata/deployed"
	if got := shellIn(t, scripts, `./install.sh "$1/.cache/debian-12" "$1"/dist/bpfsh_*_amd64.deb "$2"`, repo, root); got != "installed\n" {
		t.Fatalf("the installed program printed %q", got)
	}
	t.Run("systemd", func(t *testing.T) {
		report := shellIn(t, scripts, `./systemd.sh "$@"`, root, testenv.Kernel(t, "6.12"), work)
		const bpfAndPerfmon = "000000c000000000"
		for _, want := range []string{`context_switches_total\{cause="yielded"\} [1-9]`, `Uid:\s+[1-9]`, `CapEff:\s+` + bpfAndPerfmon, "Result=success", "NRestarts=0"} {
			if !regexp.MustCompile("(?m)^" + want).MatchString(report) {
				t.Errorf("no %s in:\n%s", want, report)
			}
		}
	})
	t.Run("notebook", func(t *testing.T) {
		shellIn(t, work, `HOME=$PWD PYTHONPATH=$1/notebook unshare --mount --net "$2/remote.sh" "$3" "$PWD" \
			/usr/bin/python3 -B -m unittest test_notebooks.Notebooks.test_through_sudo_and_ssh`, repo, scripts, root)
	})
}

// The maintainer's address is not ours to give.
func TestInstallPleasesLintian(t *testing.T) {
	repo := requireDist(t)
	report := shellIn(t, repo+"/dist", `HOME=$1 lintian --allow-root --fail-on none bpfsh_*_amd64.deb`, os.TempDir())
	for line := range strings.Lines(report) {
		if strings.HasPrefix(line, "E: ") && !strings.Contains(line, "The bpfsh maintainers <>") {
			t.Error(line)
		}
	}
}
