package kallsyms

import (
	"errors"
	"slices"
	"testing"

	"github.com/bpfsh/bpfsh/internal/fault"
)

const sample = `0000000000001000 A cpu_number
ffffffff81000000 T __pfx_first
ffffffff81000010 T first
ffffffff81000010 t first_alias
ffffffff81000100 t helper.isra.0
ffffffff81000200 t helper.cold
ffffffff81000300 D data
ffffffffc0001000 t first	[fuse]
ffffffffc0000000 t bpf_prog_1_x	[bpf]
damaged
`

func TestNames(t *testing.T) {
	table := Parse(sample)
	if exact, copies := table.Named("first"); len(exact) != 2 || exact[1].Module != "fuse" || copies != nil || len(table.Aliases(exact[0])) != 2 {
		t.Errorf("first is %v with copies %v", exact, copies)
	}
	if exact, copies := table.Named("helper"); exact != nil || len(copies) != 1 || copies[0].Name != "helper.isra.0" {
		t.Errorf("helper is %v with copies %v", exact, copies)
	}
}

func TestContaining(t *testing.T) {
	table := Parse(sample)
	for address, want := range map[uint64]string{
		0: "", 0x1004: "", 0xffffffff81000010: "first", 0xffffffff810000ff: "first", 0xffffffff90000000: "", 0xffffffffc0000008: "bpf_prog_1_x",
	} {
		if got, _ := table.Containing(address); got.Name != want {
			t.Errorf("%#x is in %q, want %q", address, got.Name, want)
		}
	}
}

func TestHiddenAddresses(t *testing.T) {
	table := Parse("0000000000000000 T a\n0000000000000000 T b\n")
	exact, _ := table.Named("a")
	if err := table.CheckAddresses(); !errors.Is(err, fault.ErrUnsupported) || len(table.Aliases(exact[0])) != 1 {
		t.Errorf("got %v and aliases %v", err, table.Aliases(exact[0]))
	}
}

func TestDataFlaggedAsCode(t *testing.T) {
	table := Parse("1000 T early\n2000 T _sdata\n2010 t variable\n3000 T _edata\n4000 T late\n")
	var names []string
	for s := range table.Functions() {
		names = append(names, s.Name)
	}
	if !slices.Equal(names, []string{"early", "late"}) {
		t.Errorf("the functions are %v", names)
	}
}
