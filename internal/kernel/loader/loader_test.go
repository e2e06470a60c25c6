package loader

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// function gives instruction n the line n+1 of demo.star.
func function(code ...asm.Instruction) *assemble.Func {
	fn := &assemble.Func{Name: "demo"}
	for i, raw := range code {
		fn.Body = append(fn.Body, assemble.Op(raw, source.Location{File: "demo.star", Line: i + 1, Column: 3, Text: fmt.Sprint("step ", i+1)}))
	}
	return fn
}

func load(t *testing.T, main *assemble.Func) (*Program, error) {
	t.Helper()
	program, err := New(btf.NewCache()).Load(main, Target{Type: ebpf.RawTracepoint})
	testenv.SkipIfUnsupported(t, err)
	if err == nil {
		t.Cleanup(func() { program.Close() })
	}
	return program, err
}

// The program fails at its last instruction, so that the log lists them all.
func TestListingIsInTheKernelsSyntax(t *testing.T) {
	common := []asm.Instruction{
		asm.Mod.Imm(asm.R6, 3), asm.ArSh.Reg32(asm.R6, asm.R7), asm.Neg.Imm32(asm.R6, 0), asm.HostTo(asm.BE, asm.R6, asm.Half),
		asm.LoadImm(asm.R0, -2, asm.DWord), asm.StoreImm(asm.R10, -4, -9, asm.Word), asm.LoadMem(asm.R2, asm.R10, -8, asm.Byte),
		asm.FetchAdd.Mem(asm.R10, asm.R6, asm.DWord, -8), asm.XorAtomic.Mem(asm.R10, asm.R6, asm.Word, -8),
		asm.FetchOr.Mem(asm.R10, asm.R6, asm.Word, -8), asm.Xchg.Mem(asm.R10, asm.R6, asm.DWord, -8),
		asm.CmpXchg.Mem(asm.R10, asm.R6, asm.Word, -8), asm.FnKtimeGetNs.Call(),
		asm.JSLE.Reg32(asm.R0, asm.R7, "end"),
	}
	for name, code := range map[string][]asm.Instruction{
		"common": common,
		"jset":   {asm.JSet.Imm(asm.R6, -4, "end")},
		"goto":   {asm.Ja.Label("end")},
		"6.6": {
			asm.SDiv.Reg(asm.R6, asm.R7), asm.SMod.Imm32(asm.R6, -3), asm.MovSX16.Reg(asm.R6, asm.R7), asm.MovSX8.Reg32(asm.R6, asm.R7),
			asm.BSwap(asm.R6, asm.Word), asm.LoadMemSX(asm.R2, asm.R10, -8, asm.Half), asm.LongJump("end"),
		},
		"6.15": {asm.LoadAcquire(asm.R2, asm.R10, asm.Word, -8), asm.StoreRelease(asm.R10, asm.R2, asm.Half, -8)},
	} {
		t.Run(name, func(t *testing.T) {
			main := function(append([]asm.Instruction{
				asm.LoadMem(asm.R6, asm.R1, 0, asm.DWord), asm.LoadMem(asm.R7, asm.R1, 8, asm.DWord), asm.StoreMem(asm.R10, -8, asm.R6, asm.DWord),
			}, code...)...)
			main.Body = append(main.Body, assemble.Label("end", source.Location{}))
			main.Body = append(main.Body, function(asm.Mov.Reg(asm.R0, asm.R9), asm.Return()).Body...)
			_, err := load(t, main)
			rejection, ok := errors.AsType[*Rejection](err)
			if !ok {
				t.Fatalf("got %v, want a rejection", err)
			}
			linked, _ := assemble.Link(main)
			for _, line := range strings.Split(linked.Listing(), "\n") {
				if _, text, ok := strings.Cut(line, ": ("); ok && text != "95) exit" && !strings.Contains(rejection.Log(), text) {
					t.Errorf("the verifier's log lacks %q:\n%s", line, rejection.Log())
				}
			}
		})
	}
}

func TestBpftoolShowsLinesAndSignature(t *testing.T) {
	testenv.RequireProgram(t, "bpftool")
	program, err := load(t, function(asm.Mov.Imm(asm.R0, 1), asm.Return()))
	if err != nil {
		t.Fatal(err)
	}
	id, err := program.ID()
	if err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command("bpftool", "--json", "prog", "dump", "xlated", "id", fmt.Sprint(id), "linum").Output()
	var dump []struct {
		Proto, Src, File string
		Line             int `json:"line_num"`
		Column           int `json:"line_col"`
	}
	if err = errors.Join(err, json.Unmarshal(output, &dump)); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(dump), "[{long demo() step 1 demo.star 1 3} { step 2 demo.star 2 3}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
