package objfile_test

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestCopyWithSectionsKeepsAllElse(t *testing.T) {
	testenv.RequireProgram(t, "clang")
	for _, target := range []string{"x86_64", "i386", "powerpc", "s390x"} {
		dir := t.TempDir()
		path, copied := filepath.Join(dir, "in.o"), filepath.Join(dir, "out.o")
		cmd := exec.Command("clang", "-target", target+"-linux-gnu", "-g", "-c", "-xc", "-", "-o", path)
		cmd.Stdin = bytes.NewBufferString(`int x, *p __attribute__((section("replaced"))) = &x, y __attribute__((section("removed")));`)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		in, out := objfile.Must(objfile.Open(path)), objfile.Must(os.Create(copied))
		defer in.Close()
		defer out.Close()
		changes := []objfile.NewSection{{Name: "replaced", Data: []byte("longer than it was")}, {Name: "removed"}, {Name: "added", Data: []byte("new")}}
		if err := in.CopyWithSections(out, changes...); err != nil {
			t.Fatal(err)
		}
		after := objfile.Must(elf.NewFile(out))
		for _, change := range changes {
			if s := after.Section(change.Name); (s == nil) != (change.Data == nil) || s != nil && !bytes.Equal(objfile.Must(s.Data()), change.Data) {
				t.Errorf("%s: %s is %v", target, change.Name, s)
			}
		}
		for i, s := range in.Sections {
			switch now := after.Sections[i]; s.Name {
			case "replaced", "removed", ".strtab":
			case ".relreplaced", ".relareplaced":
				if now.Type != elf.SHT_NULL {
					t.Errorf("%s: the old data's relocations are left", target)
				}
			default:
				if now.SectionHeader != s.SectionHeader || s.Type != elf.SHT_NOBITS && !bytes.Equal(objfile.Must(now.Data()), objfile.Must(s.Data())) {
					t.Errorf("%s: %s has changed", target, s.Name)
				}
			}
		}
	}
}
