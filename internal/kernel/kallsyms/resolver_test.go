package kallsyms

import (
	"slices"
	"testing"

	"github.com/bpfsh/bpfsh/internal/testenv"
)

func TestResolverAgreesWithTheTable(t *testing.T) {
	testenv.RequireRoot(t)
	table, err := Load()
	testenv.Check(t, err)
	testenv.SkipIfUnsupported(t, table.CheckAddresses())
	var r Resolver
	testenv.Check(t, r.Open())
	defer r.Close()
	functions := slices.Collect(table.Functions())
	for i := 0; i < len(functions); i += 37 {
		address := functions[i].Address + 1
		want, _ := table.Containing(address)
		got, ok := r.Function(address)
		if want.kind = got.kind; !isGenerated(want.Name) && (!ok || got != want) {
			t.Errorf("%#x is in %v, want %v", address, got, want)
		}
	}
	if got, ok := r.Function(0x1000_0000); ok {
		t.Errorf("a user address is in %v", got)
	}
}

func TestPrintedSymbols(t *testing.T) {
	for text, want := range map[string]Symbol{
		"vfs_read+0x10/0x80":                      {"vfs_read", "", 0xf0, 't'},
		"fuse_open+0x0/0x8 [fuse]":                {"fuse_open", "fuse", 0x100, 't'},
		"bpf_prog_test_run_raw_tp+0x1/0x8":        {"bpf_prog_test_run_raw_tp", "", 0xff, 't'},
		"bpf_prog_0123456789abcdef_probe+0x1/0x8": {},
		"bpf_trampoline_6442+0x1/0x8":             {},
		"0x100":                                   {},
	} {
		if got, ok := parsePrinted(text, 0x100); ok != (want != Symbol{}) || ok && got != want {
			t.Errorf("%q gives %v, %v", text, got, ok)
		}
	}
}
