package compile

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/api"
)

// builtins is all that a probe can call, and the members of `current`. Each part
// of the table stands in the file that has its code.
var builtins = slices.Concat(
	valueBuiltins, mathBuiltins, rangeBuiltins, sequenceBuiltins, stringBuiltins, exitBuiltins, typeBuiltins, scriptBuiltins,
	readBuiltins, printBuiltins, currentBuiltins, goBuiltins, helperBuiltins,
	addressBuiltins, kernelBuiltins, assertBuiltins,
)

// builtin declares one name that a probe can use.
type builtin struct {
	// signature is as in "abs(x)", "dict.get(key, default)" or "current.pid". A parameter with
	// a default is optional. With *args or **members, the code matches the arguments itself.
	signature string
	// pure lets the script's builtin of this name run once, at compile time, if all
	// of its arguments are constants.
	pure bool
	// readsMemory marks a builtin whose first argument is an address if others
	// follow it, so that it is then not pure.
	readsMemory bool
	// help is for a name that exists only in probes, and makes the library predeclare it.
	// Other names have their help where the script declares them. The example of
	// a member may be left out, for one that prints it.
	help, example string
	// code types a use of the builtin, and emits its steps.
	code func(*typer, invocation) value
}

// invocation is one call of a builtin.
type invocation struct {
	// args has a value for each parameter, or nil for an optional one that was left out.
	args []value
	// written is the arguments as the call has them.
	written arguments
	// callee is the script's builtin, and receiver the constant that it is a method of.
	callee   starlark.Callable
	receiver starlark.Value
}

func (b *builtin) name() string { return api.Doc{Signature: b.signature}.Name() }

// isMember reports whether it is read, and not called.
func (b *builtin) isMember() bool { return b.name() == b.signature }

// split gives the module or type that the builtin belongs to, or "", and the rest of its signature.
func (b *builtin) split() (owner, rest string) {
	dot := strings.LastIndex(b.name(), ".")
	return b.signature[:max(dot, 0)], b.signature[dot+1:]
}

func builtinNamed(name string) *builtin {
	for i := range builtins {
		if builtins[i].name() == name {
			return &builtins[i]
		}
	}
	return nil
}

func (b *builtin) invoke(t *typer, in invocation) value {
	if !strings.Contains(b.signature, "*") {
		owner, rest := b.split()
		doc := api.Doc{Signature: rest}
		callee := doc.Name()
		if Namespace(owner) == BPF {
			callee = b.name()
		}
		in.args = unpack(t, callee, in.written, doc.Parameters()...)
	}
	return b.code(t, in)
}

// Help documents the names that exist only in probes: those of a namespace, or for "" the globals.
func Help(namespace Namespace) []api.Doc {
	var docs []api.Doc
	for _, b := range builtins {
		owner, rest := b.split()
		if b.help == "" || Namespace(owner) != namespace {
			continue
		}
		doc := api.Doc{Signature: rest, Text: b.help, Example: b.example}
		if doc.Example == "" && b.isMember() {
			doc.Example = PrintedByProbe(b.name())
		}
		docs = append(docs, doc)
	}
	return docs
}

// PrintedByProbe is an example that runs an expression once in the kernel and prints its value.
func PrintedByProbe(expression string) string {
	return fmt.Sprintf(`program(lambda ctx: print(%s), "rawtracepoint").run(args = [-1])`, expression)
}

func (n *Namespace) describe() string { return string(*n) }

func (n *Namespace) attribute(t *typer, name string) value {
	b := builtinNamed(string(*n) + "." + name)
	switch {
	case b != nil && b.isMember():
		return b.code(t, invocation{})
	case b != nil:
		return method(func(t *typer, args arguments) value { return b.invoke(t, invocation{written: args}) })
	case *n == BPF:
		return kernelFunction(t, name)
	}
	var known []string
	for _, doc := range Help(*n) {
		known = append(known, doc.Name())
	}
	return t.noAttribute(n.describe(), name, known...)
}

// call calls one of the script's builtins: now if it is pure and has constants, or else in the kernel.
func (c *constant) call(t *typer, args arguments) value {
	fn, ok := c.Value.(starlark.Callable)
	if !ok {
		t.refuse("%s cannot be called", c.describe())
	}
	name, in := fn.Name(), invocation{written: args, callee: fn}
	if method, ok := fn.(*starlark.Builtin); ok && method.Receiver() != nil {
		in.receiver = method.Receiver()
		name = in.receiver.Type() + "." + name
	}
	b := builtinNamed(name)
	pure := isPure(fn, name)
	if b != nil {
		pure = b.pure && (!b.readsMemory || len(args.all()) == 1)
	}
	switch {
	case pure && allConstant(args.all()...):
		var nothingSent starlark.Tuple
		return t.constants.constantResult(rebuild(t.script.Thread(), &formatted{args, callOf(fn)}, &nothingSent))
	case b != nil:
		return b.invoke(t, in)
	case pure:
		return t.refuse("a probe can call %s only on constants; emit the value, and call it in the script", name)
	}
	return t.refuse("a probe runs in the kernel, so it cannot call %s; send the script what it needs through a map or a maps.stream()", name)
}
