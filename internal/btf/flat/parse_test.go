package flat

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

var placedError = regexp.MustCompile(`^BTF (header|type section|string section), offset 0x[0-9a-f]+: `)

func TestParseNamesThePlaceOfDamage(t *testing.T) {
	sound := mustTable(t)(Encode([]btf.Type{&btf.Typedef{Name: "p", Type: &btf.Pointer{Target: &btf.Void{}}}})).Marshal()
	for _, c := range []struct {
		at    int
		value uint32
		want  string
	}{
		{4, 8, "header, offset 0x4: a header of 8 bytes"},
		{12, 1 << 31, "header, offset 0x8: the type section ends"},
		{12, 20, "type section, offset 0xc: type 2 is truncated"},
		{20, 2, "string section, offset 0x1: the last string has no end"},
		{24, 99, "type section, offset 0x0: type 1 names the string at 0x63"},
		{40, 25 << 24, "type section, offset 0xc: type 2 has an unknown kind"},
		{44, 3, "type section, offset 0xc: type 2 (pointer) refers to type 3"},
		{44, 1, `type section, offset 0x0: type 1 (typedef "p") is defined by itself`},
	} {
		raw := slices.Clone(sound)
		binary.NativeEndian.PutUint32(raw[c.at:], c.value)
		if _, err := Parse(raw, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	for n := range sound {
		if _, err := Parse(sound[:n], nil); err == nil || !placedError.MatchString(err.Error()) {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
}

func TestParseHonoursHeaderLength(t *testing.T) {
	sound := mustTable(t)(Encode(generate(rand.New(rand.NewPCG(1, 1)), 20, true))).Marshal()
	longer := slices.Insert(slices.Clone(sound), headerSize, 1, 2, 3, 4, 5, 6, 7, 8)
	binary.NativeEndian.PutUint32(longer[4:], headerSize+8)
	if !bytes.Equal(mustTable(t)(Parse(longer, nil)).Marshal(), sound) {
		t.Error("a longer header changed the types")
	}
}

// FuzzParse checks that whatever parses is fit for everything else.
func FuzzParse(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 1))
	base := mustTable(f)(Encode(generate(r, 12, true)))
	f.Add(base.Marshal(), false)
	for range 4 {
		table := mustTable(f)(Encode(generate(r, 16, true)))
		f.Add(table.Marshal(), false)
		f.Add(mustTable(f)(split(table, base)).Marshal(), true)
	}
	f.Fuzz(func(t *testing.T, raw []byte, isSplit bool) {
		if unchecked, err := ParseBase(raw); err == nil {
			if own, err := split(base, unchecked); err == nil {
				_, _ = own.Distill()
			}
		}
		parent := base
		if !isSplit {
			parent = nil
		}
		table, err := Parse(raw, parent)
		if err != nil {
			if !placedError.MatchString(err.Error()) && !strings.Contains(err.Error(), "byte order") {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		spec, err := table.Spec()
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range spec.All() {
			if err != nil {
				t.Fatal(err)
			}
		}
		twin := mustTable(t)(Parse(table.Marshal(), parent))
		if merged, err := Merge([]*Table{table, twin}); err == nil {
			if merged.Len() > int(table.firstID())+table.Len() {
				t.Errorf("two copies of %d types merged to %d", table.Len(), merged.Len())
			}
			mustTable(t)(Parse(merged.Marshal(), nil))
			_, _ = split(merged, merged)
		}
	})
}
