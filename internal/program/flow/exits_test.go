package flow

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// assembleFile makes a library of functions, each "name: instruction; ...".
func assembleFile(t *testing.T, machine string, functions ...string) *File {
	t.Helper()
	testenv.RequireProgram(t, "clang")
	testenv.RequireProgram(t, "ld.lld")
	var source strings.Builder
	for _, function := range functions {
		name, _, _ := strings.Cut(function, ":")
		fmt.Fprintf(&source, ".type %s, %%function\n%s\n.size %[1]s, .-%[1]s\n", name, strings.ReplaceAll(function, ";", "\n"))
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path+".s", []byte(source.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("clang", "--target="+machine+"-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-shared", path+".s", "-o", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	symbols, err := elfsym.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := Open(symbols)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// describe lists the exits of f by offsets from its start.
func describe(t *testing.T, machine string, functions ...string) (string, error) {
	t.Helper()
	file := assembleFile(t, machine, functions...)
	f := file.Named("f")[0]
	found, err := file.Find(f, func(string) (*File, error) { return nil, errors.New("no libraries") })
	if err != nil {
		return "", err
	}
	var parts []string
	for _, r := range found.Returns {
		parts = append(parts, fmt.Sprintf("return %d%s", r.Offset-f.Offset, map[bool]string{true: " if marked"}[r.Shared]))
	}
	for _, s := range found.Steps {
		switch d := s.Departure; {
		case d == nil:
		case d.To == Unknown:
			parts = append(parts, fmt.Sprintf("%d to unknown", s.Offset-f.Offset))
		default:
			parts = append(parts, fmt.Sprintf("%d to %d", s.Offset-f.Offset, found.Steps[d.To].Offset-f.Offset))
		}
	}
	return strings.Join(parts, ", "), nil
}

func TestExits(t *testing.T) {
	for _, c := range []struct {
		machine   string
		functions []string
		want      string
	}{
		{"x86_64", []string{"f: movl $0xc3, %eax; repz ret"}, "return 5"},
		{"x86_64", []string{"f: je 1f; lock; 1: incl (%rdi); ret"}, "return 5"},
		{"x86_64", []string{"f: vfmaddsd %xmm2, %xmm1, %xmm0, %xmm0; vzeroupper; ret"}, "return 9"},
		{"x86_64", []string{"f: endbr64; rdsspq %r12; incsspq %r9; rdseed %r10; ret"}, "return 18"},
		{"x86_64", []string{"f: adcx %rcx, %r9; adox 0xc3(%rsi,%rdx), %eax; ret"}, "return 16"},
		{"x86_64", []string{"f: adcx 1f(%rip), %rax; ret; 1: .quad 0xc3"}, "return 10"},
		{"x86_64", []string{"f: jmp g", "g: lock incl (%rdi); nop; ret"}, "return 6 if marked, 0 to 5"},
		{"x86_64", []string{"f: je f.cold; ret", "f.cold: nop; ret"}, "return 2, return 4"},
		{"x86_64", []string{"f: jne g; ret", "g: ud2"}, "return 2"},
		{"x86_64", []string{"f: jmp elsewhere@PLT"}, "0 to unknown"},
		{"aarch64", []string{"f: cbz x0, g; ret", "g: nop; ret"}, "return 4, return 12 if marked, 0 to 8"},
		{"aarch64", []string{"f: ldr w0, 1f; b 2f; 1: .word 0xd65f03c0; 2: ret"}, "return 12"},
		{"aarch64", []string{"f: b g", "g: .globl g; nop; ret"}, "return 8 if marked, 0 to 4"},
		{"aarch64", []string{"f: br x1"}, "0 to unknown"},
	} {
		if got, err := describe(t, c.machine, c.functions...); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.functions, got, err, c.want)
		}
	}
}

func TestDoubtfulCodeIsRefused(t *testing.T) {
	for function, want := range map[string]string{
		"f: call 1f; ud2; 1: movq %rax, (%rsp); ret": "retpoline",
		"f: leaq 1f(%rip), %rax; ret; 1: .byte 0xc3": "code or data",
		"f: je 1f+1; 1: movl $0xc3, %eax; ret":       "middle of an instruction",
		"f: jmp *%rax; .long 0xc3; .long 0":          "cannot be told from code",
		"f: .byte 0x0f, 0x04; ret":                   "cannot be decoded",
	} {
		if got, err := describe(t, "x86_64", function); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want an error with %q", function, got, err, want)
		}
	}
}
