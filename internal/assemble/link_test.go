package assemble

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
	"pgregory.net/rapid"

	"github.com/bpfsh/bpfsh/internal/source"
)

func line(n int) source.Location {
	return source.Location{File: "/src/t.star", Line: n, Column: 1, Text: fmt.Sprintf("  line %d", n)}
}

func TestListing(t *testing.T) {
	dead := &Func{Name: "dead", Body: []Instruction{Op(asm.Return(), line(9))}}
	leaf := &Func{Name: "leaf", Body: []Instruction{Op(asm.Mov.Imm32(asm.R0, -1), line(7)), Op(asm.Return(), source.Location{})}}
	main := &Func{Name: "main", Prune: true, Body: []Instruction{
		Op(asm.JEq.Imm(asm.R1, 0, "out"), line(1)),
		FuncRef(asm.R2, leaf, line(2)),
		CallFunc(leaf, line(2)),
		Label("out", line(3)),
		Op(asm.Return(), line(4)),
		CallFunc(dead, line(5)),
	}}
	filtered := main.WithPrefix([]Instruction{Op(asm.JNE.Imm(asm.R1, 1, "out"), line(8)), Op(asm.Return(), line(8)), Label("out", line(8))})
	linked, err := Link(filtered)
	if err != nil {
		t.Fatal(err)
	}
	const want = `long main():
; line 8 @ t.star:8
   0: (55) if r1 != 0x1 goto pc+1
   1: (95) exit
; line 1 @ t.star:1
   2: (15) if r1 == 0x0 goto pc+3
; line 2 @ t.star:2
   3: (18) r2 = subprog[leaf]
   5: (85) call pc+1#leaf
; line 4 @ t.star:4
   6: (95) exit
long leaf():
; line 7 @ t.star:7
   7: (b4) w0 = -1
   8: (95) exit`
	if got := linked.Listing(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// However many relays a jump takes, it must arrive where its label was.
func TestFarJumpsArrive(t *testing.T) {
	const places, gap = 6, 12000
	padding := slices.Repeat([]Instruction{Op(asm.LoadImm(asm.R0, 0, asm.DWord), line(1))}, gap/2)
	for seed := range 4 {
		targets := rapid.SliceOfN(rapid.IntRange(0, places-1), places, places).Example(seed)
		targets[0], targets[places-1] = places-1, 0
		var body []Instruction
		for place, target := range targets {
			body = append(body, Label(fmt.Sprint(place), line(1)), Op(asm.Mov.Imm(asm.R3, int32(place)), line(1)))
			body = append(append(body, Op(asm.JEq.Imm(asm.R1, int32(target), fmt.Sprint(target)), line(1))), padding...)
		}
		linked, err := Link(&Func{Name: "f", Body: append(body, Op(asm.Return(), line(1)))})
		if err != nil {
			t.Fatal(err)
		}
		for i := range linked.Code {
			jump := &linked.Code[i]
			if jump.Raw.OpCode.JumpOp() != asm.JEq {
				continue
			}
			arrival := jump
			for arrival.IsJump() {
				arrival, _ = linked.At(arrival.Slot + 1 + int(arrival.Raw.Offset))
			}
			if want := fmt.Sprintf("r3 = %d", jump.Raw.Constant); arrival.String() != want {
				t.Errorf("targets %v: %s arrives at %s", targets, jump, arrival)
			}
		}
	}
}

func TestHelpersAreInOrder(t *testing.T) {
	for i, helper := range Helpers() {
		if int(helper.Number) != i+1 {
			t.Errorf("helper %s has number %d at index %d", helper.Name, helper.Number, i)
		}
	}
	if got, _ := HelperNamed("bpf_loop"); got != (Helper{"loop", asm.FnLoop, 4, false, Long, "", "nr_loops, callback_fn, callback_ctx, flags"}) {
		t.Errorf("got %+v", got)
	}
}
