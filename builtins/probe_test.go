package builtins

import (
	"errors"
	"testing"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/programlib"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
	"github.com/bpfsh/bpfsh/runtime"
)

// loadForFormat is for_format(fn, format): a raw tracepoint program that reads the
// arguments of its test run as a tracepoint's record.
func loadForFormat(call *api.Call) (starlark.Value, error) {
	var fn *starlark.Function
	var format string
	if err := call.Unpack(&fn, &format); err != nil {
		return nil, err
	}
	fields, err := hook.ParseFormat(format)
	if err != nil {
		return nil, err
	}
	hooks, target, err := tracer.HooksForProgram(call, "rawtracepoint")
	if err != nil {
		return nil, err
	}
	contexts := map[hook.Hook]hook.Context{hooks[0]: hook.TracepointContext(hooks[0], fields, nil)}
	part, err := tracer.CompileFor(call, fn, &tracer.ProbeTarget{Contexts: contexts, Hooks: hooks})
	if err != nil {
		return nil, err
	}
	program, err := tracer.LoadPart(call, part, target, "")
	return programlib.Of(program), err
}

// The tracepoints with such fields, as those of XFS and DMA, need devices that a test lacks.
func TestFieldsOfAnyLengthEndWhereTheEventSays(t *testing.T) {
	module := api.NewModule(api.Doc{Signature: "test"})
	module.Func(api.Doc{Signature: "for_format(fn, format)"}, loadForFormat)
	library := Library()
	library.Names = func(thread *starlark.Thread) (starlark.StringDict, error) {
		names, err := predeclaredNames(thread)
		if err == nil {
			names["for_format"], err = module.In(script.Of(thread)).Attr("for_format")
		}
		return names, err
	}
	session, err := runtime.New(runtime.Options{Library: library})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close(t.Context())
	err = session.ExecFile(t.Context(), "fields.star", []byte(`
def read(field, length, expression):
    """Gives the values and the errors, where the field starts "abcdefghijklmnop"."""
    out = maps.stream(size = 65536)
    prog = for_format(lambda ctx: out.emit(value = expression(ctx)), "field:%s f; offset:0; size:4; signed:0;" % field)
    prog.run(args = [length << 16 | (4 if "rel" in field else 8), 0x6867666564636261, 0x706f6e6d6c6b6a69, 0])
    return [record.value for record in out.read()], " ".join(prog.errors.keys())

def check(field, length, expression, values, error = None):
    got, errors = read(field, length, expression)
    assert.eq((got, error in errors if error else errors == ""), (values, True))

def either(ctx):
    one, other = ctx.f, ctx.f
    return (one if len(current.comm) else other)[-1]

for form in ["__data_loc", "__rel_loc"]:
    text, shorts = form + " char[]", form + " u16[]"
    check(text, 4, lambda ctx: ctx.f, ["abcd"])
    check(text, 0, lambda ctx: ctx.f, [""])
    check(text, 20, lambda ctx: ctx.f, ["abcdefghijklmnop"])
    check(text, 4, lambda ctx: str(ctx.f, limit = 4), ["abcd"])
    check(text, 5, lambda ctx: str(ctx.f, limit = 4), ["abcd"], "truncated")
    check(text, 5, lambda ctx: str(ctx.f, 4), ["abcd"])
    check(text, 5, lambda ctx: (str(ctx.f, len(ctx.f) - 2), str(ctx.f, len(ctx.f) + 2)), [("abc", "abcde")])
    check(text, 5, lambda ctx: print(ctx) or 1, [1])
    check(shorts, 6, lambda ctx: print(ctx) or 1, [1])
    check(form + " u8[]", 3, lambda ctx: str(ctx.f), ["abc"])
    check(shorts, 6, lambda ctx: (ctx.f[0], ctx.f[2], ctx.f[-1], ctx.f[-3]), [(0x6261, 0x6665, 0x6665, 0x6261)])
    check(shorts, 6, either, [0x6665])
    check(shorts, 6, lambda ctx: ctx.f[3], [], "out of range")
    check(shorts, 6, lambda ctx: ctx.f[-4], [], "out of range")
    check(shorts, 6, lambda ctx: bytes(ctx.f, 6), [b"abcdef"])
    check(shorts, 6, lambda ctx: bytes(ctx.f, 7), [b"abcdefg"], "past the end")
    check(form + " cpumask_t", 8, lambda ctx: ctx.f[-1], [0x6867666564636261])
`))
	if errors.Is(err, fault.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}
