package tests

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func namesFile(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "tests/testdata/names", name)
}

func TestFramesBeyondSymbolTables(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	needsBPF(t)
	folder := t.TempDir()
	const buildID = "0123456789abcdef"
	outputIn(t, folder, "gcc", "-g", "-O2", "-Wl,--build-id=0x"+buildID, "-o", "names", namesFile(t, "names.c"))
	if output := outputIn(t, folder, bpfsh, "--timeout", "5m", namesFile(t, "names.star")); output != "named\n" {
		t.Errorf("got %q", output)
	}

	saved := must(pprof.ParseData(must(os.ReadFile(filepath.Join(folder, "names.pprof")))))
	caller := saved.Sample[0].Location[1]
	source := strings.Split(string(must(os.ReadFile(namesFile(t, "names.c")))), "\n")
	if len(caller.Line) != 3 || caller.Mapping.BuildID != buildID || caller.Mapping != saved.Mapping[0] {
		t.Fatalf("the caller is not three lines of the program in\n%s", saved)
	}
	for i, function := range []string{"inner", "middle", "outer"} {
		if line := caller.Line[i]; line.Function.Name != function || !strings.HasSuffix(source[line.Line-1], function+"'s line") {
			t.Errorf("no line of %s in\n%s", function, saved)
		}
	}

	const symbols = "outer zeroed greeting getsid _IO_2_1_stdout_ None\n"
	if got, want := outputIn(t, folder, bpfsh, namesFile(t, "symbol.star")), strings.ReplaceAll(symbols, " ", "\n")+symbols; got != want {
		t.Errorf("user.symbol gave\n%swant\n%s", got, want)
	}
}

func TestPythonFrames(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const debian = "/usr/bin/python3"
	check := func(t *testing.T, options []string, pythons ...string) {
		args := append(append(options, "--timeout", "10m", namesFile(t, "python.star")), pythons...)
		if output := outputIn(t, t.TempDir(), bpfsh, args...); output != "named\n" {
			t.Errorf("got %q", output)
		}
	}
	testenv.RequireProgram(t, debian)
	t.Run("Debian", func(t *testing.T) {
		needsBPF(t)
		check(t, nil, debian)
	})
	t.Run("6.1", func(t *testing.T) { check(t, []string{"--kernel", testenv.Kernel(t, "6.1")}, debian) })
	t.Run("conda-forge", func(t *testing.T) {
		needsBPF(t)
		pythons := must(filepath.Glob(filepath.Join(testenv.Root(t), ".cache/pythons/*/bin/python3")))
		if len(pythons) == 0 {
			t.Skip("scripts/install-pythons needs micromamba")
		}
		check(t, nil, pythons...)
	})
}

func TestServedProfileHasWhatWasGained(t *testing.T) {
	t.Parallel()
	needsBPF(t)
	// A request starts in one wait and ends in another. What the script counts between two is therefore whole.
	cmd := exec.CommandContext(t.Context(), bpfsh, "-e", `
counts = maps.counter()
count = program(lambda ctx: counts[ctx.arg0].add(), "rawtracepoint")
count.run([7])
eprintf("Serving %s\n", export.pprof_server(counts, listen = "0", hz = 100).url)
while True:
    sleep(0.01)
    count.run([1])
    counts.drain()
    count.run([2])
    count.run([2])`)
	url := serve(t, cmd)
	get := func(query string) (int, []byte) {
		response := must(http.Get(url + query))
		defer response.Body.Close()
		return response.StatusCode, must(io.ReadAll(response.Body))
	}
	for _, bad := range []string{"0", "-1", "nan", "1e9", "soon"} {
		if status, _ := get("?seconds=" + bad); status != http.StatusBadRequest {
			t.Errorf("%s seconds gave status %d", bad, status)
		}
	}
	get("?seconds=0.2") // by its end the 7 has been counted and drained
	_, page := get("?seconds=0.5")
	served, gains := must(pprof.ParseData(page)), map[string]int64{}
	for _, sample := range served.Sample {
		gains[sample.Location[0].Line[0].Function.Name] = sample.Value[0]
		if sample.Value[1] != sample.Value[0]*10e6 {
			t.Errorf("a sample at 100 Hz is %v", sample.Value)
		}
	}
	if len(gains) != 2 || gains["2"] != 2*gains["1"] || served.DurationNanos < 5e8 {
		t.Errorf("got\n%s", served)
	}
}

// serve starts a command, and returns the URL on loopback that it announces.
func serve(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stderr := must(cmd.StderrPipe())
	succeed(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	url := regexp.MustCompile(`^Serving (http://127\.0\.0\.1:\d+/\S+)\n`).FindStringSubmatch(line)
	if url == nil {
		t.Fatalf("it said %q", line)
	}
	return url[1]
}

func TestPprofCollectsFromTheProfileTool(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	needsBPF(t)
	testenv.RequireProgram(t, "/usr/bin/python3")
	const busy = "import os\ndef spin(parent):\n    while os.getppid() == parent: pass\nspin(os.getppid())"
	url := serve(t, exec.CommandContext(t.Context(), bpfsh, "tool", "profile", "--hz", "499", "--listen", "0", "--", "/usr/bin/python3", "-c", busy))
	folder := t.TempDir()
	top := outputIn(t, folder, "env", "PPROF_TMPDIR="+folder, "go", "tool", "pprof", "-top", "-seconds", "2", url)
	for _, want := range []string{`Type: cpu`, `Build ID: \w+`, ` spin\n`, ` Py_BytesMain\n`} {
		if !regexp.MustCompile(want).MatchString(top) {
			t.Errorf("no %s in\n%s", want, top)
		}
	}
}
