package runtime

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/source"
)

// A fixture is a session with builtins that misbehave in each way that matters.
type fixture struct {
	*Session
	t      *testing.T
	output strings.Builder
	closed int
	cells  int
}

type resource struct{ closed *int }

func (r *resource) Close() error { *r.closed++; return nil }

func (f *fixture) library() Library {
	module := api.NewModule(api.Doc{})
	declare := func(name string, run func(*api.Call) error) {
		module.Func(api.Doc{Signature: name + "()"}, func(call *api.Call) (starlark.Value, error) { return nil, run(call) })
	}
	declare("crash", func(call *api.Call) error { return errors.New(call.Args[3].String()) })
	declare("own", func(call *api.Call) error { call.Own(&resource{&f.closed}); return nil })
	declare("lack", func(*api.Call) error { return fault.Unsupportedf("no kprobes") })
	declare("leave", func(*api.Call) error { return fault.Exit(7) })
	declare("warn", func(call *api.Call) error { call.Warnf("careful"); return nil })
	declare("interrupt", func(*api.Call) error { f.Interrupt(); return nil })
	declare("block", func(call *api.Call) error { return call.Wait(call.Thread, nil) })
	declare("blame", func(*api.Call) error {
		return source.Errorf(source.Location{File: "probe.star", Line: 9, Column: 3, Text: "  bad()"}, "refused\nthe log")
	})
	return Library{
		Names: func(thread *starlark.Thread) (starlark.StringDict, error) {
			names, namespace := starlark.StringDict{}, module.In(script.Of(thread))
			for _, name := range namespace.AttrNames() {
				names[name], _ = namespace.Attr(name)
			}
			return names, nil
		},
		Modules: fstest.MapFS{
			"base.star": {Data: []byte("seen = []\ndef note(x):\n    seen.append(1 // x)")},
			"more.star": {Data: []byte("load('base.star', 'note')\nnote(1)\nready = True")},
		},
	}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	var err error
	if f.Session, err = New(Options{Library: f.library(), Stdout: &f.output, Stderr: &f.output}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close(context.Background()) })
	return f
}

// cell returns the text of the cell's value, or the message of its error.
func (f *fixture) cell(code string) string {
	f.cells++
	value, err := f.ExecCell(f.t.Context(), Cell{Name: fmt.Sprintf("<cell %d>", f.cells), Code: code})
	if failure := (*Error)(nil); errors.As(err, &failure) {
		return "error: " + failure.Message
	}
	return value.String()
}

func TestCellsShareTheirGlobals(t *testing.T) {
	for _, test := range []struct {
		cells []string
		want  string
	}{
		{[]string{"n = 1\ndef f(): return n", "n = 2", "f()"}, "2"},
		{[]string{"def f(): return n", "got = []\nfor n in range(3): got.append(f())", "got"}, "[0, 1, 2]"},
		{[]string{"n = 0\nf = lambda: n", "sum = 0\nwhile n < 4:\n  n += 1\n  sum += f()", "sum"}, "10"},
		{[]string{"def g(): return 1\ndef f(): return g()", "def g(): return 2", "f()"}, "2"},
		{[]string{"def f(n): return f(n - 1) if n else 'old'", "old = f\nf = lambda n: 'new'", "old(1)"}, `"new"`},
		{[]string{"def f(): return max", "max = 5", "f()"}, "5"},
		{[]string{"a = [1]\nb = a", "a += [2]", "b"}, "[1, 2]"},
		{[]string{"(a, [b, c]), d = (1, [2, 3]), 4", "a, b, c, d"}, "(1, 2, 3, 4)"},
		{[]string{"x = 1", "[x for x in [5]]\ndef f(): x = 9\nf()", "x"}, "1"},
		{[]string{"if False:\n  def f(): return 1\nelse:\n  def f(): return 2", "f(), f"}, "(2, <function f>)"},
		{[]string{"x = 1\n1 // 0\nx = 2", "x"}, "1"},
		{[]string{"6 * 7", "None", "x = 1", "_"}, "42"},
		{[]string{"total = 1", "totl"}, "error: undefined: totl; did you mean total?"},
		{[]string{"n += 1"}, "error: undefined: n"},
		{[]string{"load('@bpfsh/more.star', 'ready')", "load('@bpfsh/base.star', 'note', got = 'seen')", "note(1)\ngot"}, "[1, 1]"},
		{[]string{"load('@bpfsh/more.star', 'note')"}, "error: load: name note not found in module @bpfsh/more.star"},
		{[]string{"load('@bpfsh/bas.star', 'x')"}, "error: cannot load @bpfsh/bas.star: no such file in the embedded library; did you mean @bpfsh/base.star?"},
	} {
		f, got := newFixture(t), ""
		for _, code := range test.cells {
			got = f.cell(code)
		}
		if got != test.want {
			t.Errorf("%q gave %s, want %s", test.cells, got, test.want)
		}
	}
}

func TestFunctionsKeepTheirTreesAndNames(t *testing.T) {
	f := newFixture(t)
	f.cell("def probe(): return limit")
	f.cell("limit = 3")
	goruntime.GC()
	fn := f.Globals()["probe"].(*starlark.Function)
	if tree, ok := f.state.Sources.Function(fn); !ok || tree.Name != "probe" {
		t.Errorf("the tree is %v", tree)
	}
	if value, _ := f.state.Predeclared(fn, "limit"); value != starlark.MakeInt(3) {
		t.Errorf("limit is %v, want 3", value)
	}
}

func TestErrorReports(t *testing.T) {
	for _, test := range []struct {
		code, want string
		status     int
	}{
		{"x = (1 +\n", "s.star:2:1: syntax error: got end of file, want primary expression", 2},
		{"print('ran')\nunheard_of", "s.star:2:1: undefined: unheard_of\n    unheard_of\n    ^", 2},
		{"\uFEFFdef f():\r\n\treturn 1 // 0\r\nf()", "s.star:2:11: floored division by zero\n    return 1 // 0\n             ^\n" +
			"Backtrace (most recent call last):\n  s.star:3:2: in <toplevel>\n  s.star:2:11: in f", 1},
		{"lack()", "s.star:1:5: lack: no kprobes\n    lack()\n        ^", 3},
		{"sorted([1], key = lambda x: leave())", "s.star:1:34: leave: exit(7)", 7},
		{"blame()", "probe.star:9:3: refused\n    bad()\n    ^\nthe log\nBacktrace (most recent call last):\n  s.star:1:6: in <toplevel>", 1},
		{"crash()", "s.star:1:6: crash: internal error: runtime error: index out of range", 1},
		{"load('@bpfsh/base.star', 'note')\nnote(0)", "s.star:2:5: floored division by zero", 1},
		{"fail('\\x1b[2J')", `s.star:1:5: fail: \x1b[2J`, 1},
		{"interrupt()\nwhile True: pass", "s.star:", 130},
		{"interrupt() or block()", "s.star:1:", 130},
		{"x = 1\x00", "s.star:1:1: syntax error: the source holds a NUL byte", 2},
	} {
		f := newFixture(t)
		err := f.ExecFile(t.Context(), "s.star", []byte(test.code))
		if err == nil || !strings.HasPrefix(err.Error(), test.want) || ExitStatus(err) != test.status || f.output.Len() > 0 {
			t.Errorf("%q printed %q and gave status %d:\n%v\nwant status %d:\n%s", test.code, &f.output, ExitStatus(err), err, test.status, test.want)
		}
		if got := f.cell("1 + 1"); got != "2" {
			t.Errorf("after %q the session gave %s", test.code, got)
		}
	}
}

func TestLimitsComeBeforeTheGoStackEnds(t *testing.T) {
	const many = 3 * source.MaxNesting
	for code, want := range map[string]string{
		"x = 1" + strings.Repeat("+1", many):                    "5000 levels deep",
		"x = dict" + strings.Repeat(".a", many):                 "5000 levels deep",
		"x = dict" + strings.Repeat("()", many):                 "5000 levels deep",
		"if 0: pass\n" + strings.Repeat("elif 0: pass\n", many): "5000 levels deep",
		"x = " + strings.Repeat("(", many):                      "nest",
		"x = " + strings.Repeat("-", many) + "1":                "nest",
		"x = " + strings.Repeat("not ", many) + "1":             "nest",
		"x = " + strings.Repeat("lambda: ", many) + "1":         "nest",
		"x = [1 " + strings.Repeat("if 1 ", many) + "]":         "error",
		"x = [1 " + strings.Repeat("for y in [] ", many) + "]":  "5000 levels deep",
		strings.Repeat("#", source.MaxSize+1):                   "limit of 4 MiB",
		"def f(x): sorted([1], key = f)\nf(1)":                  "more than 100000 deep",
	} {
		err := newFixture(t).ExecFile(t.Context(), "s.star", []byte(code))
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2000 {
			t.Errorf("%.30q gave %.300v, want a short error with %q", code, err, want)
		}
	}
}

func TestTimeOutReachesIntoABuiltinAndCloseStillReleases(t *testing.T) {
	f := newFixture(t)
	f.cell("own(), own()")
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := f.ExecFile(ctx, "s.star", []byte("block()")); ExitStatus(err) != fault.StatusTimeout {
		t.Errorf("got %v, want a time-out", err)
	}
	if err := f.Close(ctx); err != nil || f.closed != 2 {
		t.Errorf("closed %d of 2: %v", f.closed, err)
	}
}

func TestStdoutAndStderrStayInOrder(t *testing.T) {
	f := newFixture(t)
	f.cell("print(1)\nwarn()\nprint(2)")
	if got, want := f.output.String(), "1\nwarning: careful\n2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestClosedStdoutEndsTheScript(t *testing.T) {
	f := &fixture{}
	session, err := New(Options{Library: f.library(), Stdout: closedPipe{}})
	if err != nil {
		t.Fatal(err)
	}
	err = session.ExecFile(t.Context(), "s.star", []byte("own()\nprint(1)\nwhile True: pass"))
	session.Close(t.Context())
	if ExitStatus(err) != fault.StatusClosedPipe || f.closed != 1 {
		t.Errorf("got %v and closed %d of 1", err, f.closed)
	}
}

const typicalCell = "def probe(ctx):\n    if ctx.pid == limit:\n        counts[ctx.comm] += ctx.size\nlimit = 3\nlimit + 1"

func TestManyCellsKeepNothing(t *testing.T) {
	const cells, bytesEach = 10000, 30
	f := newFixture(t)
	liveBytes := func() int {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := liveBytes()
	for range cells {
		f.cell(typicalCell)
	}
	// Trees are dropped in the background, after a collection.
	grown := 0
	for range 100 {
		if grown = liveBytes() - before; grown < cells*bytesEach {
			t.Logf("%d bytes a cell", grown/cells)
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("each cell kept %d bytes, want under %d", grown/cells, bytesEach)
}

func BenchmarkCell(b *testing.B) {
	session, _ := New(Options{})
	for i := 0; b.Loop(); i++ {
		if _, err := session.ExecCell(b.Context(), Cell{Name: fmt.Sprint(i), Code: typicalCell}); err != nil {
			b.Fatal(err)
		}
	}
}
