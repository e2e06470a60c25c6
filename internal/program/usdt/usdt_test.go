package usdt

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bpfsh/bpfsh/internal/hook"
)

const rax, rbx, rdx, rbp, rip, armSP = 80, 40, 96, 32, 128, 248

func at(offset int64, terms ...int64) hook.Place {
	place := hook.Place{Form: hook.AtSum, Offset: offset}
	for i := 0; i < len(terms); i += 2 {
		place.Terms = append(place.Terms, hook.Term{Register: terms[i], Scale: terms[i+1]})
	}
	return place
}

var operands = map[hook.Arch]map[string]hook.Place{
	hook.AMD64: {
		"-4@%eax":               {Offset: rax},
		"%rbx":                  {Offset: rbx},
		"1@%bh":                 {Offset: rbx + 1},
		"-4@$-5":                {Form: hook.Constant, Offset: -5},
		"8@$0xffffffffffffffff": {Form: hook.Constant, Offset: -1},
		"8@$table+8":            {Form: hook.Constant, Offset: 0x4008},
		"-4@-20(%rbp)":          at(-20, rbp, 1),
		"8@(%rax)":              at(0, rax, 1),
		"2@6(%rax,%rdx,2)":      at(6, rax, 1, rdx, 2),
		"2@table(,%rdx,8)":      at(0x4000, rdx, 8),
		"4@table":               at(0x4000),
		"4@8+table(%rip)":       {Offset: rip, Through: []int64{0x3008}},

		"-4@eax":                       {Offset: rax},
		"-4@-5":                        {Form: hook.Constant, Offset: -5},
		"8@OFFSET FLAT:table+8":        {Form: hook.Constant, Offset: 0x4008},
		"-4@DWORD PTR -20[rbp]":        at(-20, rbp, 1),
		"-4@dword ptr [rbp - 20]":      at(-20, rbp, 1),
		"2@WORD PTR 6[rax+rdx*2]":      at(6, rax, 1, rdx, 2),
		"2@word ptr [rax + 2*rdx + 6]": at(6, rax, 1, rdx, 2),
		"1@BYTE PTR [rax+rdx]":         at(0, rax, 1, rdx, 1),
		"2@WORD PTR table[0+rdx*8]":    at(0x4000, rdx, 8),
		"4@DWORD PTR table[rip+8]":     {Offset: rip, Through: []int64{0x3008}},
	},
	hook.I386: {
		"-4@%eax":    {Offset: rax},
		"-8@8(%ebp)": at(8, rbp, 1),
	},
	hook.ARM64: {
		"-4@x1":             {Offset: 8},
		"4@w30":             {Offset: 240},
		"-4@-5":             {Form: hook.Constant, Offset: -5},
		"8@xzr":             {Form: hook.Constant},
		"8@[sp, 16]":        at(16, armSP, 1),
		"8@[x2, #-8]":       at(-8, 16, 1),
		"4@[x2]":            at(0, 16, 1),
		"4@[x2, x3]":        at(0, 16, 1, 24, 1),
		"4@[x2, x3, lsl 2]": at(0, 16, 1, 24, 4),
	},
}

var refused = map[hook.Arch][]string{
	hook.AMD64: {
		"8@%xmm0", "8f@%rax", "16@%rax", "4@%fs:8", "4@%fs:n@tpoff", "4@missing(%rip)", "4@twice(%rip)", "4@8(%rip)", "4@(%eax)",
		"4@(%rax,%rdx,3)", "4@", "4@$", "4@()", "4@table+table", "4@DWORD PTR fs:8", "4@DWORD PTR [rax+rbx+rdx]",
	},
	hook.I386:  {"8@%eax", "4@(%rax)"},
	hook.ARM64: {"8@d0", "8@x31", "4@[x0, #:lo12:table]", "4@[x0, w1, sxtw 2]", "4@[]", "4@[w0]"},
}

func arguments(arch hook.Arch, text string) []hook.Argument {
	f := &File{symbols: map[string][]uint64{"table": {0x4000}, "twice": {1, 2}}}
	return f.Arguments(Site{Address: 0x1000, operands: text}, arch)
}

func TestOperands(t *testing.T) {
	for arch, cases := range operands {
		for text, want := range cases {
			got := arguments(arch, text+" "+text)
			if len(got) != 2 || got[1].Unavailable != "" || !cmp.Equal(got[1].Place, want) {
				t.Errorf("%s twice gives %+v, want %+v", text, got, want)
			}
		}
		for _, text := range refused[arch] {
			if got := arguments(arch, text); len(got) != 1 || !strings.Contains(got[0].Unavailable, text) {
				t.Errorf("%s gives %+v, want a refusal", text, got)
			}
		}
	}
}

// FuzzOperands checks that no text leads a probe outside the registers.
func FuzzOperands(f *testing.F) {
	for arch, cases := range operands {
		for text := range cases {
			f.Add(text)
		}
		f.Add(strings.Join(refused[arch], " "))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for arch, last := range map[hook.Arch]int64{hook.AMD64: 152, hook.ARM64: armSP} {
			for _, arg := range arguments(arch, text) {
				registers := arg.Place.Terms
				if arg.Place.Form == hook.Direct {
					registers = append(registers, hook.Term{Register: arg.Place.Offset})
				}
				for _, r := range registers {
					if arg.Type == nil || r.Register < 0 || r.Register > last {
						t.Errorf("%q gives %+v", text, arg)
					}
				}
			}
		}
	})
}

func FuzzNotes(f *testing.F) {
	note := "\x08\x00\x00\x00\x1e\x00\x00\x00\x03\x00\x00\x00stapsdt\x00" + strings.Repeat("\x01", 24) + "a\x00bc\x00\x00"
	if sites, err := parseNotes([]byte(note), 8); err != nil || len(sites) != 1 || sites[0].Name != "bc" {
		f.Fatalf("got %+v, %v", sites, err)
	}
	for n := range len(note) + 1 {
		f.Add([]byte(note[:n]))
	}
	f.Fuzz(func(t *testing.T, notes []byte) {
		if _, err := parseNotes(notes, 8); err != nil && !strings.Contains(err.Error(), notesSection+", offset") {
			t.Errorf("the error names no place: %v", err)
		}
	})
}
