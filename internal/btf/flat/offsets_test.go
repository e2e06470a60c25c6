package flat

import (
	"testing"

	"github.com/cilium/ebpf/btf"
)

func nestedStructs(t *testing.T) []byte {
	u32 := &btf.Int{Name: "u32", Size: 4}
	inner := &btf.Struct{Name: "inner", Size: 8, Members: []btf.Member{{Name: "a", Type: u32}, {Name: "b", Type: u32, Offset: 32}}}
	anonymous := &btf.Union{Size: 8, Members: []btf.Member{{Name: "hidden", Type: inner}}}
	table, err := Encode([]btf.Type{&btf.Struct{Name: "outer", Size: 24, Members: []btf.Member{
		{Name: "bit", Type: u32, BitfieldSize: 1}, {Name: "named", Type: inner, Offset: 64}, {Type: anonymous, Offset: 128},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	return table.Marshal()
}

func TestOffsets(t *testing.T) {
	offsets := ScanOffsets(nestedStructs(t))
	for path, want := range map[string]int{"outer.bit": 0, "outer.named": 8, "outer.named.b": 12, "outer.hidden.b": 20, "inner.b": 4} {
		if got, found := offsets.Of(path); got != want || !found {
			t.Errorf("%s is at %d (%v), want %d", path, got, found, want)
		}
	}
	for _, path := range []string{"other", "other.a", "outer.a", "outer.bit.a", "u32.a"} {
		if _, found := offsets.Of(path); found {
			t.Errorf("found %s", path)
		}
	}
}

func TestOffsetsInTypesThatAreCutShort(t *testing.T) {
	raw := nestedStructs(t)
	for size := range len(raw) {
		if got, found := ScanOffsets(raw[:size]).Of("outer.named.b"); found && got != 12 {
			t.Errorf("the first %d bytes gave the offset %d", size, got)
		}
	}
}
