package builtins

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/manual"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
	"github.com/bpfsh/bpfsh/runtime"
)

const wrongValues = `
def wrong_values():
    loop, table = [], {}
    loop.append(loop)
    table["self"] = table
    holder = []
    holder.append(struct(holder = holder))
    return [None, True, 0, -1, 1 << 32, (1 << 63) - 1, -(1 << 70), float("nan"), -1.5, "", "%\x00*:/", b"\xff", [], [None], [[], ()], (-1, ""),
            {}, {None: None}, {"": -1}, loop, table, holder[0], range(1 << 60), len, lambda: 0, btf, btf.void, btf.struct("undefined"), R10]
`

// An abuser runs the declared examples, and repeats the first call of each
// builtin with each of its arguments wrong in turn.
type abuser struct {
	t       *testing.T
	wrong   starlark.Tuple
	abused  map[string]bool
	pending []validCall
	calls   int
	trying  any // the call under way
}

// A tripwire lies deeper in a value than anything may look without a bound.
type tripwire struct {
	starlark.NoneType
	a *abuser
}

func (w tripwire) String() string {
	w.a.t.Errorf("%s prints a value however deep it is", w.a.trying.(lazyCall).fn.Name())
	return ""
}

func (w tripwire) Hash() (uint32, error) {
	w.a.t.Errorf("%s hashes a value however deep it is", w.a.trying.(lazyCall).fn.Name())
	return 0, nil
}

func (a *abuser) deepValue() starlark.Value {
	deep := starlark.Tuple{tripwire{a: a}}
	for range 10_001 {
		deep = starlark.Tuple{deep}
	}
	return deep
}

type validCall struct {
	fn     starlark.Callable
	doc    api.Doc
	args   starlark.Tuple
	kwargs []starlark.Tuple
}

// A wrong argument may attach anywhere or make anything, hence the guest.
func TestGuestEveryBuiltinSurvivesWrongArguments(t *testing.T) {
	testenv.RequireGuest(t)
	if release, _ := os.ReadFile("/proc/sys/kernel/osrelease"); strings.HasPrefix(string(release), "6.1.") {
		t.Skip("one guest is enough for so slow a test")
	}
	object := filepath.Join(testenv.Root(t), "tests/testdata/elf/features.bpf.o")
	t.Chdir(t.TempDir())
	a := &abuser{t: t, abused: map[string]bool{}}
	session, err := runtime.New(runtime.Options{Library: a.library()})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close(t.Context())
	values, err := session.ExecCell(t.Context(), runtime.Cell{Name: "values", Code: wrongValues + "tuple(wrong_values())"})
	if err != nil {
		t.Fatal(err)
	}
	a.wrong = append(values.(starlark.Tuple), a.deepValue())
	examples, err := manual.DeclaredExamples(Globals())
	if err != nil {
		t.Fatal(err)
	}
	examples = append(examples, manual.Example{Name: "objects", Place: "objectExample", Code: fmt.Sprintf(objectExample, object)})
	for _, example := range examples {
		if !a.abused[example.Name] && !compiles(example.Code) {
			a.runExample(session, example)
		}
	}
	var missed []string
	var check func(entries []manual.Entry)
	check = func(entries []manual.Entry) {
		for _, entry := range entries {
			if check(entry.Members); !strings.Contains(entry.Signature, "(") || a.abused[entry.Name()] {
				continue
			}
			// Its example calls it only in a probe, if at all.
			value, _ := session.ExecCell(t.Context(), runtime.Cell{Name: "name", Code: entry.Name()})
			if fn, ok := value.(starlark.Callable); ok {
				a.abuse(session, validCall{fn: fn, doc: entry.Doc})
			} else {
				missed = append(missed, entry.Name())
			}
		}
	}
	check(slices.Concat(manual.Names(Globals()), manual.Classes(Globals())))
	if len(missed) > 0 {
		t.Errorf("no example makes the receiver of %v", missed)
	}
	t.Logf("%d calls of %d builtins", a.calls, len(a.abused))
}

// compiles finds the examples that are too slow for a guest. objectExample stands in.
func compiles(example string) bool { return strings.Contains(example, `"clang"`) }

const objectExample = `
object = elf.open(%q)
for parts in object.programs, object.maps, object.variables:
    type(parts.values()[0])
object.create([])
`

func (a *abuser) library() runtime.Library {
	library := Library()
	library.Names = func(thread *starlark.Thread) (starlark.StringDict, error) {
		names, err := predeclaredNames(thread)
		names["spy"] = starlark.NewBuiltin("spy", a.spy)
		return names, err
	}
	return library
}

// spy(f) is f, but notes its arguments and its result.
func (a *abuser) spy(_ *starlark.Thread, _ *starlark.Builtin, spied starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	return starlark.NewBuiltin("spied", func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if fn, ok := spied[0].(*api.Function); ok {
			a.pending = append(a.pending, validCall{fn, fn.Doc(), slices.Clone(args), kwargs})
		}
		result, err := starlark.Call(thread, spied[0], args, kwargs)
		a.pending = append(a.pending, validCall{args: append(slices.Clone(args), result)})
		return result, err
	}), nil
}

// withSpies turns each f(x) into spy(f)(x), except in functions, which may be probes.
func withSpies(t *testing.T, code string) string {
	file, err := source.Dialect.Parse("example", code, 0)
	if err != nil {
		t.Fatal(err)
	}
	insertions := map[[2]int32]string{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DefStmt, *syntax.LambdaExpr:
			return false
		case *syntax.CallExpr:
			start := syntax.Start(node)
			insertions[[2]int32{start.Line, start.Col}] += "spy("
			insertions[[2]int32{node.Lparen.Line, node.Lparen.Col}] += ")"
		}
		return true
	})
	var out strings.Builder
	for i, line := range strings.SplitAfter(code, "\n") {
		for j, char := range []rune(line) {
			out.WriteString(insertions[[2]int32{int32(i + 1), int32(j + 1)}] + string(char))
		}
	}
	return out.String()
}

func (a *abuser) runExample(session *runtime.Session, example manual.Example) {
	a.scoped(session, time.Minute, example.Place, func(*starlark.Thread) error {
		a.pending = nil
		// Loading gives it globals of its own.
		file := example.Name + ".star"
		if err := os.WriteFile(file, []byte(withSpies(a.t, example.Script())+"loaded = True\n"), 0o600); err != nil {
			a.t.Fatal(err)
		}
		_, err := session.ExecCell(a.t.Context(), runtime.Cell{Name: "load", Code: fmt.Sprintf("load(%q, 'loaded')", file)})
		if err != nil && !example.Fails {
			a.t.Logf("%s ended early: %.200v", example.Place, err)
		}
		// The valid calls come first, as they reach furthest.
		calls := slices.DeleteFunc(slices.Clone(a.pending), func(c validCall) bool { return c.fn == nil })
		for _, seen := range a.pending {
			for _, value := range seen.args {
				calls = append(calls, a.unseenMethods(value, example.Name)...)
			}
		}
		for _, call := range calls {
			if !a.abused[call.fn.Name()] {
				a.abuse(session, call)
			}
		}
		return err
	})
}

// unseenMethods returns those that no example of their own will call.
func (a *abuser) unseenMethods(value starlark.Value, example string) (calls []validCall) {
	object, ok := value.(interface {
		starlark.HasAttrs
		Members() []api.Doc
	})
	if !ok {
		return nil
	}
	for _, doc := range object.Members() {
		name := object.Type() + "." + doc.Name()
		if a.abused[name] || !strings.Contains(doc.Signature, "(") ||
			name != example && !compiles(doc.Example) && strings.Contains(withSpies(a.t, doc.Example), "."+doc.Name()+")(") {
			continue
		}
		if method, _ := object.Attr(doc.Name()); method != nil {
			if fn, ok := method.(*api.Function); ok {
				calls = append(calls, validCall{fn: fn, doc: doc})
			}
		}
	}
	return calls
}

func (a *abuser) abuse(session *runtime.Session, valid validCall) {
	a.abused[valid.fn.Name()] = true
	try := func(args starlark.Tuple, kwargs []starlark.Tuple) {
		a.calls++
		a.scoped(session, 100*time.Millisecond, lazyCall{valid.fn, valid.doc, args, kwargs}, func(thread *starlark.Thread) error {
			result, err := starlark.Call(thread, valid.fn, args, kwargs)
			if err == nil && render.CheckPrintable(result) == nil {
				_ = result.String()
			}
			return err
		})
	}
	try(nil, nil)
	try(slices.Repeat(starlark.Tuple{starlark.None}, 20), nil)
	try(valid.args, append(slices.Clone(valid.kwargs), starlark.Tuple{starlark.String("unheard_of"), starlark.None}))
	parameters := valid.doc.Parameters()
	for _, wrong := range a.wrong {
		for i := range max(len(valid.args), len(parameters)) {
			if i < len(valid.args) {
				args := slices.Clone(valid.args)
				args[i] = wrong
				try(args, valid.kwargs)
			} else if name := starlark.String(strings.Trim(parameters[i], "*?")); valid.args == nil && valid.kwargs == nil && !strings.HasSuffix(parameters[i], "?") {
				try(slices.Repeat(starlark.Tuple{wrong}, i+1), nil)
			} else {
				others := slices.DeleteFunc(slices.Clone(valid.kwargs), func(pair starlark.Tuple) bool { return pair[0] == name })
				try(valid.args, append(others, starlark.Tuple{name, wrong}))
			}
		}
	}
}

type lazyCall validCall

func (c lazyCall) String() string {
	text := c.fn.Name() + render.Brief(c.args)
	for _, pair := range c.kwargs {
		text += " with " + render.Brief(pair)
	}
	return text
}

// scoped runs code, cancels it after a while, and releases what it made.
func (a *abuser) scoped(session *runtime.Session, patience time.Duration, what any, code func(*starlark.Thread) error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	a.trying = what
	defer time.AfterFunc(patience+2*time.Minute, func() { panic(fmt.Sprint(what, " ignores cancellation")) }).Stop()
	err := session.Do(ctx, func(thread *starlark.Thread) error {
		state := script.Of(thread)
		mark := state.Mark()
		err := code(thread)
		if failed := state.ReleaseSince(nil, mark); failed != nil {
			a.t.Errorf("after %s: %v", what, failed)
		}
		return err
	})
	if err != nil && strings.Contains(err.Error(), "internal error") {
		a.t.Errorf("%s: %v", what, err)
	}
}
