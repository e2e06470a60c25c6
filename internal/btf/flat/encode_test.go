package flat

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestEncodeAgreesWithCilium(t *testing.T) {
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		seed := r.Uint64()
		types := generate(rand.New(rand.NewPCG(seed, 0)), 60, true)
		ours := mustTable(t)(Encode(types))
		if !reflect.DeepEqual(types, generate(rand.New(rand.NewPCG(seed, 0)), 60, true)) {
			t.Fatal("Encode changed its input")
		}
		builder, err := btf.NewBuilder(types, nil)
		if err != nil {
			t.Fatal(err)
		}
		order := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}[r.IntN(2)]
		raw, err := builder.Marshal(nil, &btf.MarshalOptions{Order: order})
		if err != nil {
			t.Fatal(err)
		}
		theirs := mustTable(t)(Parse(raw, nil))
		if !bytes.Equal(theirs.Marshal(), raw) {
			t.Error("parsing and marshalling changed the bytes")
		}
		class := classes(ours, theirs)
		if !slices.Equal(sorted(class[0]), sorted(class[1])) {
			t.Errorf("our %d types are not cilium/ebpf's %d", ours.Len(), theirs.Len())
		}
		for _, typ := range types {
			mine, _ := ours.TypeID(typ)
			if other, _ := builder.Add(typ); class[0][mine] != class[1][other] {
				t.Errorf("ID %d is not %v", mine, typ)
			}
		}
	})
}

func TestKernelAcceptsGeneratedGraphs(t *testing.T) {
	testenv.RequireRoot(t)
	eachGraph(t, func(t *testing.T, r *rand.Rand) {
		encoded := mustTable(t)(Encode(generate(r, 30, true)))
		for _, table := range []*Table{encoded, mustTable(t)(Merge([]*Table{encoded, encoded}))} {
			handle, err := btf.NewHandleFromRawBTF(table.Marshal())
			if err != nil {
				t.Fatalf("%+v", err)
			}
			handle.Close()
		}
	})
}

func TestEncodeRefuses(t *testing.T) {
	integer := &btf.Int{Name: "int", Size: 4}
	nested := &btf.Struct{Name: "nested", Size: 4}
	nested.Members = []btf.Member{{Name: "self", Type: &btf.Const{Type: nested}}}
	loop := &btf.Typedef{Name: "loop"}
	loop.Type = &btf.Pointer{Target: loop}
	for want, typ := range map[string]btf.Type{
		"a type is nil":           &btf.Pointer{},
		"type 1 of 1: a type is":  (*btf.Struct)(nil),
		"contains itself":         nested,
		"is defined by itself":    loop,
		"contains a NUL":          &btf.Float{Name: "a\x00b", Size: 4},
		"does not fit in 32 bits": &btf.Enum{Size: 4, Signed: true, Values: []btf.EnumValue{{Name: "V", Value: 1 << 31}}},
		"BTF allows 65535":        &btf.Enum{Size: 4, Values: make([]btf.EnumValue, 1<<16)},
		"BTF allows 16777215":     &btf.Struct{Members: []btf.Member{{Type: integer, Offset: 1 << 24}, {Type: integer, BitfieldSize: 1}}},
		"cannot refer to":         &btf.Func{Name: "f", Type: integer},
		"that does not exist":     &btf.Func{Name: "f", Type: &btf.FuncProto{Return: integer}, ParamTags: [][]string{{"tag"}}},
	} {
		if _, err := Encode([]btf.Type{typ}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
