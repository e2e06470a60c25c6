package objfile

import (
	"os"
	"path/filepath"
	"testing"
)

// FuzzParts changes one of the files that a program's DWARF is spread over.
func FuzzParts(f *testing.F) {
	dir := build(f, twoUnits+`gcc -g -O2 take.c main.c -o plain; cp plain shared; cp plain twin; dwz -m common shared twin
		gcc -gdwarf-4 -O2 -gsplit-dwarf take.c main.c -o split; cp split packed4; dwp -o packed4.dwp *.dwo
		clang -gdwarf-5 -O2 -gsplit-dwarf take.c main.c -o packed5; llvm-dwp -o packed5.dwp take.dwo main.dwo`)
	parts := []struct{ program, file string }{
		{"plain", "plain"}, {"shared", "shared"}, {"shared", "common"}, {"split", "split"}, {"split", "split-take.dwo"},
		{"packed4", "packed4.dwp"}, {"packed5", "packed5"}, {"packed5", "packed5.dwp"},
	}
	var sound [][]byte
	for i, part := range parts {
		sound = append(sound, Must(os.ReadFile(filepath.Join(dir, part.file))))
		f.Add(uint8(i), sound[i])
	}
	f.Fuzz(func(t *testing.T, which uint8, image []byte) {
		i := int(which) % len(parts)
		write := func(data []byte) { Must(0, os.WriteFile(filepath.Join(dir, parts[i].file), data, 0o644)) }
		write(image)
		defer write(sound[i])
		if d, err := OpenDWARF(filepath.Join(dir, parts[i].program)); err == nil {
			defer d.Close()
			_, _ = describe(d) // which lets any panic through but that of Fail
		}
	})
}

func FuzzMiniDebug(f *testing.F) {
	f.Add(Must(os.ReadFile(build(f, withMiniDebug) + "/mini.xz")))
	f.Fuzz(func(t *testing.T, packed []byte) {
		const limit = 1 << 20
		if image, err := unpackXZ(packed, limit); err == nil && len(image) > limit {
			t.Fatalf("it unpacked %d bytes", len(image))
		} else if err == nil {
			_, _ = Parse(image)
		}
	})
}
