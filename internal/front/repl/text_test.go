package repl

import (
	"strings"
	"testing"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bpfsh/bpfsh/internal/source"
)

func evaluate(t *testing.T, code string) starlark.StringDict {
	names := starlark.StringDict{"struct": starlark.NewBuiltin("struct", starlarkstruct.Make)}
	globals, err := starlark.ExecFileOptions(source.Dialect, new(starlark.Thread), "test", code, names)
	if err != nil {
		t.Fatal(err)
	}
	return globals
}

func TestComplete(t *testing.T) {
	globals := evaluate(t, `
hooks = ["kprobe:vfs_read", "kprobe:vfs_write", "tracepoint:sched:sched_switch", "tracepoint:sched:sched_waking"]
kernel = struct(hooks = lambda pattern: hooks, info = struct(release = "6"))
items = [kernel]
denied = 1`)
	for head, want := range map[string]string{
		"":                               "|    ",
		"x = de":                         "x = |def denied",
		"x = ":                           "x = |",
		"é(kernel.":                      "é(kernel.|hooks info",
		"kernel.info.r":                  "kernel.info.|release",
		"kernel.hooks().":                "kernel.hooks().|",
		"f(items[-1].info.":              "f(items[-1].info.|release",
		"items[1].":                      "items[1].|",
		"nothing.a.b":                    "nothing.a.|",
		`print("k`:                       `print("k|`,
		`attach("k`:                      `attach("|kprobe: kretprobe:`,
		`attach(["a", 'kprobe:vfs_w`:     `attach(["a", '|kprobe:vfs_write`,
		`hook = "tracepoint:`:            `hook = "|tracepoint:sched:`,
		`attach("tracepoint:sched:sched`: `attach("|tracepoint:sched:sched_switch tracepoint:sched:sched_waking`,
	} {
		kept, choices := complete(new(starlark.Thread), globals, head)
		if got := kept + "|" + strings.Join(choices, " "); got != want {
			t.Errorf("%q gave %q, want %q", head, got, want)
		}
	}
}

func TestPretty(t *testing.T) {
	for code, want := range map[string]string{
		"x = [1, 2]":                       "[1, 2]",
		"x = list(range(100, 106))":        "[\n    100, 101, 102, 103,\n    104, 105,\n]",
		"x = {'a': (1,), 'b': ['c' * 14]}": "{\n    \"a\": (1,),\n    \"b\": [\n        \"cccccccccccccc\",\n    ],\n}",
		"x = []\nx.append(x)":              "[[...]]",
	} {
		if got := pretty(evaluate(t, code)["x"], 24); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", code, got, want)
		}
	}
	if got := pretty(evaluate(t, "x = [0] * 1500")["x"], 80); !strings.Contains(got, "... 500 more") {
		t.Errorf("a long list ends with %q", got[len(got)-50:])
	}
}

func TestStreamJoinsACharacterCutInTwo(t *testing.T) {
	var out strings.Builder
	p := NewProtocol(&out)
	for _, part := range []string{"a\xc3", "\xa9\xff"} {
		if _, err := p.Stdout().Write([]byte(part)); err != nil {
			t.Fatal(err)
		}
	}
	want := `{"id":null,"type":"stream","name":"stdout","text":"a"}` + "\n" + `{"id":null,"type":"stream","name":"stdout","text":"é\\xff"}` + "\n"
	if out.String() != want {
		t.Errorf("got %s, want %s", &out, want)
	}
}

func TestAnOverlongLineIsSkippedWhole(t *testing.T) {
	lines := readLines(t.Context(), strings.NewReader(strings.Repeat("x", 200<<10)+"\r\nnext"), 10)
	if first, second := <-lines, <-lines; !first.tooLong || second.text != "next" {
		t.Errorf("got tooLong=%v and then %.20q", first.tooLong, second.text)
	}
}
