package object

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

func TestDamagedObjectsAreRefusedByName(t *testing.T) {
	whole, err := os.ReadFile("../../../tests/testdata/elf/features.bpf.o")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "damaged.o")
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		data := slices.Clone(whole)
		truncated := round%10 == 0
		if truncated {
			data = data[:random.IntN(len(data))]
		} else {
			data[random.IntN(len(data))] = byte(random.UintN(256))
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		o, err := Open(path)
		if err != nil && !strings.Contains(err.Error(), path) || err == nil && truncated {
			t.Fatalf("round %d: got %v, want an error that names the file", round, err)
		}
		if err != nil {
			continue
		}
		for _, name := range o.ProgramNames() {
			main, err := o.Code(name)
			if err != nil {
				continue
			}
			if linked, err := assemble.Link(main); err == nil && strings.ContainsRune(linked.Listing(), '\x1b') {
				t.Fatalf("round %d: the listing holds an escape code", round)
			}
		}
	}
}

// sharingSuffixes joins each line of source in an object's BTF to the string after it, which becomes its suffix.
func sharingSuffixes(t *testing.T, data []byte) []byte {
	t.Helper()
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	const stringsAt, headerSize = 16, 24
	table := data[file.Section(".BTF").Offset:][:file.Section(".BTF").Size]
	names := table[headerSize+order.Uint32(table[stringsAt:]):]
	joined := 0
	for i := 1; i < len(names)-1; i++ {
		if names[i] == 0 && strings.ContainsRune(";{)", rune(names[i-1])) {
			names[i], joined = ' ', joined+1
		}
	}
	if joined < 10 {
		t.Fatalf("only %d strings are joined", joined)
	}
	return data
}

func TestStringsMayShareSuffixes(t *testing.T) {
	const original = "../../../tests/testdata/elf/features.bpf.o"
	data, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	shared := filepath.Join(t.TempDir(), "shared.o")
	if err := os.WriteFile(shared, sharingSuffixes(t, data), 0o600); err != nil {
		t.Fatal(err)
	}
	describe := func(path string) (facts []string) {
		o, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range o.ProgramNames() {
			main, err := o.Code(name)
			if err != nil {
				t.Fatal(err)
			}
			for _, ins := range assemble.Flatten(main) {
				facts = append(facts, fmt.Sprint(ins, ins.At.File, ins.At.Line, ins.Relocation))
			}
		}
		spec, err := o.Spec()
		if err != nil {
			t.Fatal(err)
		}
		types, _ := spec.Types()
		for _, typ := range types {
			if facts = append(facts, typ.TypeName()); typegraph.Kind(typ) == "datasec" {
				facts = append(facts, fmt.Sprint(typ.(*btf.Datasec).Vars))
			}
		}
		return facts
	}
	if diff := cmp.Diff(describe(original), describe(shared)); diff != "" {
		t.Error(diff)
	}
}

func TestTypesTooDeepToReadAreRefused(t *testing.T) {
	data, err := os.ReadFile("../../../tests/testdata/elf/features.bpf.o")
	if err != nil {
		t.Fatal(err)
	}
	var link btf.Type = &btf.Void{}
	for range 51_000 {
		link = &btf.Struct{Name: "s", Size: 8, Members: []btf.Member{{Name: "next", Type: &btf.Pointer{Target: link}}}}
	}
	table, err := btfbuilder.NewTable(link)
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	// Point the .BTF section at the chain, which goes at the end of the file.
	const tableOffsetAt, headerSize, offsetAt, sizeAt = 40, 64, 24, 32
	header := data[int(file.ByteOrder.Uint64(data[tableOffsetAt:]))+headerSize*slices.Index(file.Sections, file.Section(".BTF")):]
	file.ByteOrder.PutUint64(header[offsetAt:], uint64(len(data)))
	file.ByteOrder.PutUint64(header[sizeAt:], uint64(len(table.Marshal())))
	path := filepath.Join(t.TempDir(), "deep.o")
	if err := os.WriteFile(path, append(data, table.Marshal()...), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "too deep") {
		t.Errorf("got %v", err)
	}
}
