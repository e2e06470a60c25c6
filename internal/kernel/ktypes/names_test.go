package ktypes

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

func TestNamesMayShareSuffixes(t *testing.T) {
	// An enum with one enumerator, whose names are at these offsets.
	parse := func(names string, enumName, enumeratorName uint32, base *Spec) (*Spec, error) {
		header := []uint32{0x0001eb9f, 24, 0, 20, 20, uint32(len(names))}
		enum := []uint32{enumName, 6<<24 | 1, 4, enumeratorName, 0}
		raw, err := binary.Append(nil, binary.LittleEndian, append(header, enum...))
		if err != nil {
			t.Fatal(err)
		}
		return Parse("the spec", append(raw, names...), base)
	}
	check := func(spec *Spec, err error, name, enumerator string) {
		t.Helper()
		var enum *btf.Enum
		if err != nil {
			t.Fatal(err)
		} else if err := spec.graph.TypeByName(name, &enum); err != nil || enum.Values[0].Name != enumerator {
			t.Errorf("enum %s is %v (%v), and should have %s", name, enum, err, enumerator)
		}
	}
	base, err := parse("\x00coloured\x00", 1, 6, nil)
	check(base, err, "coloured", "red")
	module, err := parse("upload\x00", 10, 12, base)
	check(module, err, "upload", "load")
	module, err = parse("upload\x00", 10, 5, base)
	check(module, err, "upload", "ured")
	if _, err := parse("upload\x00", 11, 13, base); err == nil || !strings.Contains(err.Error(), "the right base") {
		t.Errorf("names made for a longer base: %v", err)
	}
}
