package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

var goBuiltins = []builtin{{
	signature: "current.goroutine",
	help:      "On a uprobe or a uretprobe in Go code, the id of the goroutine, as Go's stack traces show it.",
	example: `calls = maps.counter()
def probe(ctx):
    calls[current.goroutine] += 1

program(probe, "uprobe:/proc/%d/exe:runtime.mallocgc" % os.pid)`,
	code: func(t *typer, _ invocation) value {
		id, err := t.target.Argument(hook.GoroutineIDArgument)
		if err != nil {
			t.refuse("current.goroutine is known only on a uprobe or a uretprobe in Go code")
		} else if id.Unavailable != "" {
			t.refuse("current.goroutine cannot be read: %s", id.Unavailable)
		}
		return readArgument(t, id)
	},
}}

// goInterface is an interface value in Go, which reads as the name of the type that it holds.
type goInterface struct{ *object }

func asGoInterface(o *object) (*goInterface, bool) {
	header, ok := btf.UnderlyingType(o.typ).(*btf.Struct)
	ok = ok && (header.Name == "runtime.iface" || header.Name == "runtime.eface") && len(header.Members) == 2
	return &goInterface{o}, ok
}

func (i *goInterface) resolve(t *typer) value {
	types, err := t.target.Argument(hook.GoTypesArgument)
	if err != nil {
		t.refuse("the type in a Go interface is known only on a uprobe or a uretprobe in that program's Go code")
	} else if types.Unavailable != "" {
		t.refuse("the type in a Go interface cannot be named: %s", types.Unavailable)
	}
	origin := literal(0)
	if types.Place.GoTypes.Movable {
		origin = t.follow(currentTask(t), "mm", "start_code").(*scalar)
	}
	header := btf.UnderlyingType(i.typ).(*btf.Struct)
	name := newBlob(blobShape{text, goTypeNameSize - 1})
	name.members = i.object
	t.emit(&goTypeNameOp{
		Into: name, Word: t.memory.loadScalar(i.at(header.Members[0]), unsigned64, 8), Origin: origin,
		hasMethods: header.Name == "runtime.iface", names: types.Place.GoTypes.Names,
	})
	return name
}

const goTypeNameSize = 128

// goTypeNameOp looks up the first word of an interface. The names are in a map, as the
// program's own may be in pages that it has never touched.
type goTypeNameOp struct {
	Into         *blob
	Word, Origin *scalar
	hasMethods   bool
	names        map[uint64]string
}

func (op *goTypeNameOp) generate(g *generator) {
	rows := map[uint64][]byte{}
	for key, name := range op.names {
		if len(name) < goTypeNameSize {
			rows[key] = append([]byte(name), make([]byte, goTypeNameSize-len(name))...)
		}
	}
	table, key, done := ir.MapRef(g.kernel.Dictionary(rows)), newBuffer(8), new(ir.Label)
	lookUp := func(address ir.Operand) {
		g.Store(key, 8, g.ALU(asm.Sub, address, op.Origin.operand))
		row := g.CallPointer(asm.FnMapLookupElem, table, key)
		g.Unless(row, asm.JEq, ir.Imm(0), func() {
			g.copy(op.Into.address, row, goTypeNameSize)
			g.Jump(done)
		})
	}
	g.zero(op.Into.address, goTypeNameSize)
	g.Branch(op.Word.operand, asm.JEq, ir.Imm(0), done)
	lookUp(op.Word.operand)
	if op.hasMethods { // a method table that was made at run time has the type in its second word
		lookUp(g.readUser(g.op(asm.Add, op.Word.operand, 8), 8))
	}
	g.increment(g.counter(`a Go interface read as "?", since its type was made at run time or has a very long name`))
	g.Store(op.Into.address, 1, ir.Imm('?'))
	g.Place(done)
}
