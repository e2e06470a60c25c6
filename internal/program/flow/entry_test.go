package flow

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
)

func TestEntryPlace(t *testing.T) {
	const rdi, rdx = 112, 96
	reads := func(offset int64) assemble.ContextUse { return assemble.ContextUse{Words: assemble.WordAt(offset)} }
	nothing, memory, stack := assemble.ContextUse{}, assemble.ContextUse{Memory: true}, reads(hook.AMD64.StackPointer())
	cases := []struct {
		code string
		use  assemble.ContextUse
		want string
	}{
		{"push %rbp; pop %rbp; ret", nothing, "+0"},
		{"endbr64; push %rbp; pop %rbp; ret", stack, "+4"},
		{"endbr64; push %rbp; pop %rbp; ret", assemble.AnyUse, "+0"},
		{"test %rdi, %rdi; je 1f; nop; 1: ret", reads(rdi), "+3"},
		{"xor %edx, %edx; jmp 1f; 1: ret", reads(rdi), "+2"},
		{"xor %edx, %edx; jmp 1f; 1: ret", reads(rdx), "+0"},
		{"movb $1, %dh; jmp 1f; 1: ret", reads(rdx), "+0"},
		{"sub $24, %rsp; mov %rdi, 16(%rsp); jmp 1f; 1: ret", memory, "+9"},
		{"sub $24, %rsp; mov %rdi, 32(%rsp); jmp 1f; 1: ret", memory, "+0"},
		{"sub $24, %rsp; jmp 1f; 1: ret", stack, "+0"},
		{"mov (%rdi), %eax; jmp 1f; 1: ret", nothing, "+0"}, // a call that crashes must be seen
		{"mov %edi, %eax; 1: dec %eax; jne 1b; ret", nothing, "+0"},
		{"endbr64; 1: dec %edi; jne 1b; ret", nothing, "+0"},
		{"mov %edi, %eax; je 1f; jmp *%rsi; 1: ret", nothing, "+0"},
		{"mov $39, %eax; syscall; jmp 1f; 1: ret", nothing, "+0"},
		{"sub $8, %rsp; call 1f; 1: ret", nothing, "+0"},
		{"mov %rdi, %rax; .Lshared: cmp $8, %rdx; jb 1f; 1: ret; jmp .Lshared", nothing, "+0"},
		{"1: dec %edi; jne 1b; ret", nothing, "begins a loop"},
		{"lock incl (%rdi); ret", reads(rdi), "+3"},
		{"lock incl (%rdi); ret", memory, "attach at +3"},
		{"lock xadd %edx, (%rdi); ret", reads(rdx), "attach at +4"},
		{"vmovd %esi, %xmm0; vpcmpeqb %xmm0, %xmm0, %xmm0; ret", assemble.AnyUse, "+8"},
		{"int3; ret", nothing, "cannot put a probe"},
	}
	var functions []string
	for i, c := range cases {
		functions = append(functions, fmt.Sprintf("f%d: %s", i, c.code))
	}
	file := assembleFile(t, "x86_64", functions...)
	for i, c := range cases {
		function := file.Named(fmt.Sprint("f", i))[0]
		entries, err := EntriesOf(file.File, function, func() (*File, error) { return file, nil })
		var offset uint64
		if err == nil {
			offset, err = entries.Choose(c.use, hook.AMD64)
		}
		if got := fmt.Sprint("+", offset-function.Offset); err == nil && got != c.want || err != nil && (c.want[0] == '+' || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s, reading %+v: got %s, %v; want %s", c.code, c.use, got, err, c.want)
		}
	}
}

func TestOffsetInsideAnInstruction(t *testing.T) {
	code := []byte("\xf3\x0f\x1e\xfa\x55\x48\x89\xe5\xc3")
	for offset, ok := range []bool{true, false, false, false, true, true, false, false, true} {
		if err := checkBoundary(amd64{64}, code, uint64(offset)); (err == nil) != ok {
			t.Errorf("+%d: %v", offset, err)
		}
	}
}

func TestVariants(t *testing.T) {
	for _, c := range []struct{ machine, resolver, want string }{
		{"x86_64", "lea a(%rip), %rax; lea b(%rip), %rdx; test %edi, %edi; cmove %rdx, %rax; ret", "a b"},
		{"x86_64", "push %rbp; call c; lea a(%rip), %rax; je 1f; mov b@GOTPCREL(%rip), %rax; 1: pop %rbp; ret", "a b"},
		{"x86_64", "call c; test %rax, %rax; jne 1f; lea a(%rip), %rax; 1: ret", "does not name"},
		{"x86_64", "lea a(%rip), %rax; mov (%rax,%rdi,8), %rax; ret", "does not name"},
		{"aarch64", "adrp x0, a; add x0, x0, :lo12:a; adr x1, b; cmp x2, 0; csel x0, x0, x1, eq; ret", "a b"},
		{"aarch64", "adr x0, a; cbz x1, 1f; ldr x0, [x1]; 1: ret", "does not name"},
	} {
		file := assembleFile(t, c.machine, "f: "+c.resolver, "a: ret", "b: ret", "c: ret")
		variants, err := file.Variants(file.Named("f")[0])
		var names []string
		for _, variant := range variants {
			names = append(names, variant.Name)
		}
		if !slices.Equal(names, strings.Fields(c.want)) && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, %v; want %s", c.resolver, names, err, c.want)
		}
	}
}
