package elflib

import (
	"fmt"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/object"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const exampleTable = `os.write_file("fixed.c", """
__attribute__((section("struct_ops/ten"))) int ten(void *ctx) { return 10; }
struct tcp_congestion_ops { void *ssthresh; char name[16]; };
struct tcp_congestion_ops fixed __attribute__((section(".struct_ops"))) = {ten, "fixed"};
""")
run(["clang", "-O2", "-g", "-target", "bpf", "-c", "fixed.c"])
ops = elf.open("fixed.o").struct_ops["fixed"]
`

var elfTableClass = api.NewClass[*elfTable](api.Doc{
	Signature: "elf.table",
	Text:      "A table of operations that an object defines. `struct_ops` registers one from the result of `create()`.",
	Example:   exampleTable + "print(ops)",
})

type elfTable struct {
	api.Object
	state *script.State
	owner *elfObject
	name  string
	table *object.Table
}

func newElfTable(state *script.State, owner *elfObject, name string) *elfTable {
	t := &elfTable{state: state, owner: owner, name: name, table: owner.file.Tables[name]}
	t.Object = elfTableClass.Of(t)
	return t
}

func (t *elfTable) String() string {
	return fmt.Sprintf("<elf.table %s: %s>", render.EscapeName(t.name), render.EscapeName(t.table.Type))
}

func (t *elfTable) Plain() (starlark.Value, error) { return starlark.String(t.String()), nil }

func declareTable() {
	elfTableClass.Attr(api.Doc{Signature: "type", Text: "The name of the kernel's struct.", Example: exampleTable + "print(ops.type)"},
		func(t *elfTable) (starlark.Value, error) { return starlark.String(t.table.Type), nil })
	elfTableClass.Attr(api.Doc{
		Signature: "members",
		Text:      "A new dict of the members that are not zero, as `struct_ops` takes them.",
		Example:   exampleTable + "print(ops.members)",
	}, func(t *elfTable) (starlark.Value, error) {
		_, members, err := t.Operations()
		return members, err
	})
}

// Operations gives the arguments of struct_ops.
func (t *elfTable) Operations() (typeName string, members *starlark.Dict, err error) {
	members = new(starlark.Dict)
	for _, member := range t.table.Members {
		value, err := t.valueOf(member)
		if err == nil {
			err = members.SetKey(starlark.String(member.Name), value)
		}
		if err != nil {
			return "", nil, fmt.Errorf("%s.%s: %w", t.name, member.Name, err)
		}
	}
	return t.table.Type, members, nil
}

func (t *elfTable) valueOf(member object.TableMember) (starlark.Value, error) {
	if member.Program != "" {
		if program, found, _ := t.owner.programs.Get(starlark.String(member.Program)); found {
			return program, nil
		}
		return newElfProgram(t.owner.file, member.Program), nil // create left it out
	}
	codec, err := tracer.Codec(t.state, member.Type)
	if err != nil {
		return nil, err
	}
	return codec.Decode(member.Value)
}
