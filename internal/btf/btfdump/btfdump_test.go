package btfdump

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

type field = btfbuilder.Field

// awkward returns every kind, in the shapes that C has trouble with.
func awkward(t *testing.T) []btf.Type {
	define := func(typ btf.Type, fields ...field) btf.Type {
		must(t, btfbuilder.Define(typ, fields...))
		return typ
	}
	nameless := &btf.Struct{}
	self := &btf.Typedef{Name: "self_t", Type: nameless, Tags: []string{"on a typedef"}}
	define(nameless, field{Name: "next", Type: btfbuilder.Pointer(self)})
	shared := &btf.Enum{Size: 2, Values: []btf.EnumValue{{Name: "twice", Value: 1}}}
	inner := define(&btf.Struct{Name: "twice"}, field{Name: "e", Type: shared}, field{Name: "linux", Type: btfbuilder.F64})
	printf := &btf.FuncProto{Return: btfbuilder.Pointer(btfbuilder.Array(btfbuilder.S32, 2)), Params: []btf.FuncParam{
		{Name: "format", Type: &btf.Restrict{Type: btfbuilder.Pointer(&btf.TypeTag{Value: "user", Type: &btf.Const{Type: btfbuilder.Char}})}},
		{Name: "default", Type: shared}, {Name: "u", Type: btfbuilder.Pointer(&btf.Fwd{Name: "twice", Kind: btf.FwdUnion})}, {Type: btfbuilder.Void},
	}}
	section, err := btfbuilder.Datasec(".data", &btf.Var{Name: "twice", Type: &btf.Volatile{Type: self}, Linkage: btf.GlobalVar})
	must(t, err)
	return []btf.Type{
		self, section, &btf.Func{Name: "say", Type: printf, ParamTags: [][]string{{"on a parameter"}}},
		define(&btf.Struct{Name: "twice"}, field{Type: inner}, field{Name: "again", Type: shared, Bits: 3}, field{Name: "f", Type: btfbuilder.Pointer(printf)}),
		define(&btf.Union{Name: "Vec<u8>"}, field{Name: "0", Type: &btf.Int{Name: "u32", Size: 8}}, field{Name: "int", Type: btfbuilder.U32}),
		&btf.Enum{Name: "ends", Size: 8, Signed: true, Values: []btf.EnumValue{{Name: "LOW", Value: 1 << 63}, {Name: "HIGH", Value: math.MaxInt64}}},
		&btf.Enum{Name: "top", Size: 8, Values: []btf.EnumValue{{Name: "HIGH", Value: math.MaxUint64}}},
		&btf.Enum{Name: "sign", Size: 4, Signed: true, Values: []btf.EnumValue{{Name: "MINUS", Value: math.MaxUint64}}},
		btfbuilder.Pointer(inner), btfbuilder.Bool,
	}
}

func TestAwkwardTypesCompile(t *testing.T) {
	types := awkward(t)
	all, err := C(types...)
	must(t, err)
	command(t, "gcc", "-fsyntax-only", "-Wall", "-Werror", tempFile(t, "all.c", all))
	for _, typ := range types {
		one, err := C(typ)
		must(t, err)
		command(t, "gcc", "-fsyntax-only", "-Wall", "-Werror", tempFile(t, "one.c", one))
	}
}

func TestAbsurdTypesAreRefused(t *testing.T) {
	testenv.Slow(t)
	var deep, wide, calls btf.Type = btfbuilder.U8, btfbuilder.U8, btfbuilder.U8
	for range 100000 {
		deep = btfbuilder.Pointer(deep)
	}
	for range 60 {
		wide = &btf.Union{Size: 1, Members: []btf.Member{{Name: "a", Type: wide}, {Name: "b", Type: wide}}}
		calls = btfbuilder.Pointer(&btf.FuncProto{Return: calls, Params: []btf.FuncParam{{Type: calls}, {Type: calls}}})
	}
	loop := &btf.Struct{Name: "loop", Size: 8}
	loop.Members = []btf.Member{{Name: "p", Type: btfbuilder.Pointer(btfbuilder.Array(loop, 2))}}
	for typ, want := range map[btf.Type]string{deep: "too deeply", wide: "too large", calls: "too deeply", loop: "needs its own size"} {
		if _, err := C(typ); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestRecordsAreBpftools(t *testing.T) {
	table, err := btfbuilder.NewTable(awkward(t)...)
	must(t, err)
	path := tempFile(t, "types.btf", string(table.Marshal()))
	quote := func(name string) []byte { return strconv.AppendQuote(nil, name) }
	var text, object strings.Builder
	must(t, Records{(*flat.Table)(table)}.WriteText(&text))
	if diff := cmp.Diff(command(t, "bpftool", "btf", "dump", "file", path), text.String()); diff != "" {
		t.Error(diff)
	}
	must(t, Records{(*flat.Table)(table)}.WriteJSON(&object, quote))
	var got, want any
	must(t, json.Unmarshal([]byte(object.String()), &got))
	must(t, json.Unmarshal([]byte(command(t, "bpftool", "-j", "btf", "dump", "file", path)), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
