package main

import (
	"context"
	"errors"
	"strings"

	"github.com/bpfsh/bpfsh/builtins"
	"github.com/bpfsh/bpfsh/runtime"
)

// scriptNeeds are what scripts rely on, each with the least that uses it. They attach nothing.
var scriptNeeds = []struct{ name, code string }{
	{"maps", `maps.hash(btf.u64, btf.u64)[1] = 2`},
	{"aggregations", `h = maps.hist(); load_probe(lambda ctx: h[ctx.arg0].add(1))`},
	{"ring buffer", `s = maps.stream(); load_probe(lambda ctx: s.emit(n = ctx.arg0))`},
	{"perf streams", `s = maps.stream(kind = "perf"); load_probe(lambda ctx: s.emit(n = ctx.arg0))`},
	{"pid= filters", `load_probe(lambda ctx: bpf.get_current_task_btf() and 0)`},
	{"kernel memory", `load_probe(lambda ctx: cast(ctx.arg0, btf.pointer(btf.u8))[0])`},
	{"loops", "def loop(ctx):\n    for i in range(ctx.arg0):\n        nsecs()\nload_probe(loop)"},
	{"kernel stacks", `c = maps.counter(max_entries = 64); load_probe(lambda ctx: c[current.kstack].add())`},
	{"user stacks", `c = maps.counter(max_entries = 64); load_probe(lambda ctx: c[current.ustack].add())`},
	{"perf counters", `perf.open("page-faults", pid = os.pid)`},
}

// tryScript gives the first line of a script's error.
func tryScript(ctx context.Context, code string) error {
	session, err := runtime.New(runtime.Options{Library: builtins.Library(), KernelBTF: common.btf})
	if err != nil {
		return err
	}
	err = session.ExecFile(ctx, "<doctor>", []byte("load_probe = lambda probe: program(probe, \"rawtracepoint\")\n"+code))
	if placed := (*runtime.Error)(nil); errors.As(err, &placed) {
		line, _, _ := strings.Cut(placed.Message, "\n")
		err = errors.New(strings.TrimPrefix(line, "the verifier refused the program: "))
	}
	return errors.Join(err, session.Close(ctx))
}
