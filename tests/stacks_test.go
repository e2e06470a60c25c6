package tests

import (
	"encoding/json"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func outputIn(t *testing.T, folder, program string, args ...string) string {
	t.Helper()
	testenv.RequireProgram(t, program)
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &stderr)
	}
	return string(output)
}

func TestUserStacksAreWholeAndNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	folder, sources := t.TempDir(), filepath.Join(testenv.Root(t), "tests/testdata/stacks")
	outputIn(t, folder, "gcc", "--version")
	if _, err := os.Stat("/usr/share/doc/libc6-dbg"); err != nil {
		testenv.Missing(t, "libc6-dbg")
	}
	outputIn(t, folder, "sh", filepath.Join(sources, "build.sh"))
	for _, kernel := range []string{"here", "namespace", "6.1", "6.12"} {
		t.Run(kernel, func(t *testing.T) {
			program, args := bpfsh, []string{"--timeout", "10m", filepath.Join(sources, "checks.star")}
			switch kernel {
			case "here":
				needsBPF(t)
			case "namespace":
				needsBPF(t)
				program, args = "unshare", append([]string{"--pid", "--fork", "--mount-proc", "--kill-child", bpfsh}, args...)
			default:
				args = append([]string{"--kernel", testenv.Kernel(t, kernel)}, args...)
			}
			if output := outputIn(t, folder, program, args...); output != "whole and named\n" {
				t.Errorf("got %q", output)
			}
		})
	}
}

func TestPinnedStacksOutlastTheirSession(t *testing.T) {
	t.Parallel()
	needsBPF(t)
	// Only the first session can name the frames, and there an inlined function repeats an address.
	const shows = `
def show(pairs):
    def calls(addresses):
        return [a for i, a in enumerate(addresses) if i == 0 or a != addresses[i - 1]]
    print([[calls(stack.addresses) for stack in pair] for pair in pairs])
`
	const pins = shows + `
kept = maps.hash()
def keep(ctx):
    kept[ctx.arg0] = (current.kstack, current.ustack)
probe = program(keep, "rawtracepoint")
probe.run([1])
kept.pin("fs/kept")
(lambda: probe.run([2]))()
show(kept.values())`
	const reads = shows + `show(maps.open("fs/kept").values())`
	output := outputIn(t, t.TempDir(), "unshare", "--mount", "sh", "-ec", `mkdir fs; mount -t bpf bpf fs; "$0" -e "$1"; "$0" -e "$2"`, bpfsh, pins, reads)
	if taken, read, _ := strings.Cut(output, "\n"); taken+"\n" != read || strings.Count(taken, ",") < 20 {
		t.Errorf("the second session did not read the stacks of the first:\n%s", output)
	}
}

func TestPprofOpensTheProfile(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	needsBPF(t)
	folder := t.TempDir()
	outputIn(t, folder, bpfsh, "-e", `
stacks = maps.counter()
probe = program(lambda ctx: stacks["job", ctx.arg0, current.ustack].add(1000000), "rawtracepoint")
[probe.run(args = [n]) for n in (7, 7, 8)]
export.pprof(stacks, "out.pprof", unit = "ns")`)
	top := outputIn(t, folder, "go", "tool", "pprof", "-top", "-nodecount=100", "out.pprof")
	for _, want := range []string{`of 3ms total`, `3ms +100% +job\n`, `2ms +66.67% +7\n`, `3ms +100% +runtime.goexit\n`} {
		if !regexp.MustCompile(want).MatchString(top) {
			t.Errorf("no %s in\n%s", want, top)
		}
	}
}

const hostileFrame = `]]></title></text><script>window.hacked=1</script><image href="x" onerror='window.hacked=1'/> (a, b)`

// flameDriver is added to the picture. It points at frames by their place on
// the screen, and reports the widths that the browser then lays out.
const flameDriver = `<script><![CDATA[
const frames = [...document.querySelectorAll(".frames g")], report = {};
const frame = name => frames.find(g => g.firstChild.textContent.startsWith(name));
const point = (type, name) => {
  const box = frame(name).querySelector("rect").getBoundingClientRect();
  document.elementFromPoint(box.x + box.width / 2, box.y + 5).dispatchEvent(new MouseEvent(type, {bubbles: true}));
};
const percent = name => Math.round(100 * frame(name).querySelector("rect").getBoundingClientRect().width / 1112);
const widths = () => ["main", "parse", "lex", "print"].map(percent).join(" ");
const text = name => document.querySelector(name).textContent;
report.start = widths();
point("mouseover", "lex"); report.hover = text(".status");
point("click", "parse"); report.zoomed = widths(); report.axis = text(".axis");
point("click", "all"); report.back = widths();
point("click", "]]" + ">"); report.label = frame("]]" + ">").querySelector("text").textContent;
document.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"})); report.escaped = widths();
const search = pattern => {
  const field = document.querySelector("input");
  field.value = pattern; field.dispatchEvent(new Event("input"));
  return text("output") + ":" + frames.filter(g => g.querySelector("rect").getAttribute("fill") === "#ee6fe8").length;
};
report.search = ["PARSE", "parse|lex", "^p", "(a, ", ""].map(search).join(" ");
report.hacked = String(window.hacked);
document.documentElement.setAttribute("data-report", JSON.stringify(report));
]]></script></svg>`

func TestFlameGraphInABrowser(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	folder := t.TempDir()
	svg := outputIn(t, folder, bpfsh, "-e",
		`plot.flame({("main", "parse", "lex"): 10, ("main", "parse"): 30, ("main", "print"): 40, argv[1]: 20}, title = argv[1]).save("/dev/stdout")`, hostileFrame)
	page := filepath.Join(folder, "flame.svg")
	if err := os.WriteFile(page, []byte(strings.TrimSuffix(svg, "</svg>\n")+flameDriver), 0o644); err != nil {
		t.Fatal(err)
	}
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + filepath.Join(folder, "profile"), "--window-size=1300,600", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // or it will not start
	}
	dom := outputIn(t, folder, "chromium", append(flags, "file://"+page)...)
	var got map[string]string
	if report := regexp.MustCompile(`data-report="([^"]*)"`).FindStringSubmatch(dom); report == nil {
		t.Fatalf("the scripts did not finish:\n%s", dom)
	} else if err := json.Unmarshal([]byte(html.UnescapeString(report[1])), &got); err != nil {
		t.Fatal(err)
	}
	const whole = "80 40 10 40"
	want := map[string]string{
		"start": whole, "hover": "lex (10 samples, 10%)", "zoomed": "100 100 25 0", "axis": "share of parse (40 samples, 40%)",
		"back": whole, "label": hostileFrame, "escaped": whole, "hacked": "undefined",
		"search": "0% of all:0 40% of all:2 80% of all:2 20% of all:1 :0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
