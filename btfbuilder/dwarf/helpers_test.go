package dwarf_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// shell runs commands in a new folder that holds the test data, and returns
// the path of the file "out" there. The first word of each must be installed.
func shell(t testing.TB, commands ...string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	for _, command := range commands {
		run(t, dir, command)
	}
	return filepath.Join(dir, "out")
}

func run(t testing.TB, dir, command string) string {
	t.Helper()
	testenv.RequireProgram(t, strings.Fields(command)[0])
	cmd := exec.Command("sh", "-c", command)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// converted is a conversion's result, as a graph too.
type converted struct {
	*dwarf.Result
	t     testing.TB
	types []btf.Type
}

func convert(t testing.TB, path string, base *btfbuilder.Table) converted {
	t.Helper()
	return convertWith(t, path, dwarf.Options{Base: base})
}

func convertWith(t testing.TB, path string, opts dwarf.Options) converted {
	t.Helper()
	result, err := dwarf.Convert(t.Context(), path, opts)
	if err != nil {
		t.Fatal(err)
	}
	spec, err := result.Table.Spec()
	if err != nil {
		t.Fatal(err)
	}
	c := converted{Result: result, t: t}
	for typ, err := range spec.All() {
		if err != nil {
			t.Fatal(err)
		}
		c.types = append(c.types, typ)
	}
	return c
}

// named returns the types of one kind that have a name.
func named[T btf.Type](c converted, name string) (found []T) {
	for _, typ := range c.types {
		if typed, ok := typ.(T); ok && typ.TypeName() == name {
			found = append(found, typed)
		}
	}
	return found
}

func only[T btf.Type](c converted, name string) T {
	c.t.Helper()
	found := named[T](c, name)
	if len(found) != 1 {
		c.t.Fatalf("%d types of kind %T are named %q", len(found), *new(T), name)
	}
	return found[0]
}

// functions spells each function's prototype, by name.
func (c converted) functions() map[string]string {
	all := map[string]string{}
	for _, typ := range c.types {
		if fn, ok := typ.(*btf.Func); ok {
			all[fn.Name] += spell(fn.Type)
		}
	}
	return all
}

func (c converted) omitted(what string) int {
	if i := slices.IndexFunc(c.Omissions, func(o dwarf.Omission) bool { return strings.Contains(o.What, what) }); i >= 0 {
		return c.Omissions[i].Count
	}
	return 0
}

// verify has the kernel check the result, if this user may ask.
func (c converted) verify() {
	c.t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	if handle, err := btf.NewHandleFromRawBTF(c.Table.Marshal()); err != nil {
		c.t.Errorf("the kernel refuses it: %v", err)
	} else {
		handle.Close()
	}
}

// spell writes a type from the outside in. Integers go by sign and size,
// since compilers name them differently.
func spell(typ btf.Type) string {
	switch t := typ.(type) {
	case *btf.Void:
		return "void"
	case *btf.Int:
		return fmt.Sprintf("%s%d", t.Encoding, 8*t.Size)
	case *btf.Pointer:
		return "*" + spell(t.Target)
	case *btf.Array:
		return fmt.Sprintf("[%d]%s", t.Nelems, spell(t.Type))
	case *btf.Const, *btf.Volatile: // whose order is the compiler's choice
		return "cv " + spell(btf.QualifiedType(t))
	case *btf.Restrict:
		return "restrict " + spell(t.Type)
	case *btf.TypeTag:
		return t.Value + " " + spell(t.Type)
	case *btf.Fwd:
		return fmt.Sprintf("%s %s?", t.Kind, t.Name)
	case *btf.FuncProto:
		var params []string
		for _, p := range t.Params {
			params = append(params, strings.TrimSpace(p.Name+" "+spell(p.Type)))
		}
		return fmt.Sprintf("(%s) %s", strings.Join(params, ", "), spell(t.Return))
	case *btf.Enum:
		text := fmt.Sprintf("enum %s/%d signed=%v", t.Name, t.Size, t.Signed)
		for _, v := range t.Values {
			text += fmt.Sprintf(" %x", v.Value)
		}
		return text
	}
	return typ.TypeName()
}

func spellMembers(s *btf.Struct) map[string]string {
	members := map[string]string{}
	for _, m := range s.Members {
		members[m.Name] = spell(m.Type)
	}
	return members
}
