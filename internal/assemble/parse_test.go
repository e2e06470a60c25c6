package assemble

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// generator makes programs of every instruction that the assembler has.
type generator struct {
	*rand.Rand
	// symbolic allows maps, kfuncs and further functions.
	symbolic bool
}

func oneOf[T any](g generator, items ...T) T { return items[g.IntN(len(items))] }

func (g generator) register() asm.Register { return asm.Register(g.IntN(11)) }

func (g generator) constant() int64 {
	return oneOf(g, 0, 1, -1, 7, 255, math.MinInt32, math.MaxInt32, int64(int32(g.Uint32())))
}

func (g generator) plain() asm.Instruction {
	dst, src := g.register(), g.register()
	offset := oneOf(g, 0, -8, math.MinInt16, math.MaxInt16, int16(g.Uint32()))
	size, word := oneOf(g, asm.Byte, asm.Half, asm.Word, asm.DWord), oneOf(g, asm.Word, asm.DWord)
	alu := asm.OpCode(oneOf(g, asm.ALUClass, asm.ALU64Class))
	op := oneOf(g, asm.Mov, asm.Add, asm.Sub, asm.Mul, asm.Div, asm.SDiv, asm.Mod, asm.SMod, asm.And, asm.Or, asm.Xor, asm.LSh, asm.RSh, asm.ArSh)
	atomic := oneOf(g, asm.AddAtomic, asm.AndAtomic, asm.OrAtomic, asm.XorAtomic, asm.FetchAdd, asm.FetchAnd, asm.FetchOr, asm.FetchXor, asm.Xchg, asm.CmpXchg)
	return oneOf(g,
		asm.Instruction{OpCode: alu.SetALUOp(op).SetSource(asm.RegSource), Dst: dst, Src: src},
		asm.Instruction{OpCode: alu.SetALUOp(op), Dst: dst, Constant: g.constant()},
		asm.Instruction{OpCode: alu.SetALUOp(asm.Neg), Dst: dst},
		asm.Instruction{OpCode: alu.SetALUOp(oneOf(g, asm.MovSX8, asm.MovSX16)).SetSource(asm.RegSource), Dst: dst, Src: src},
		asm.MovSX32.Reg(dst, src),
		asm.HostTo(oneOf(g, asm.BE, asm.LE), dst, word), asm.BSwap(dst, oneOf(g, asm.Half, word)),
		asm.LoadImm(dst, oneOf(g, g.constant(), math.MaxUint32, math.MinInt64, int64(g.Uint64())), asm.DWord),
		asm.LoadMem(dst, src, offset, size), asm.LoadMemSX(dst, src, offset, oneOf(g, asm.Byte, asm.Half, asm.Word)),
		asm.StoreMem(dst, offset, src, size),
		asm.Instruction{OpCode: asm.StoreImmOp(size), Dst: dst, Offset: offset, Constant: g.constant()},
		atomic.Mem(dst, src, word, offset),
		asm.LoadAcquire(dst, src, size, offset), asm.StoreRelease(dst, src, size, offset),
		asm.LoadAbs(int32(g.IntN(99)), asm.Half), asm.LoadInd(asm.R0, src, 0, asm.Byte),
		asm.BuiltinFunc(1+g.IntN(300)).Call(),
		asm.Instruction{OpCode: asm.Mov.Op(asm.RegSource), Dst: dst, Src: src, Offset: spaceCastOffset, Constant: g.constant()},
	)
}

func (g generator) jump(label string) asm.Instruction {
	op := oneOf(g, asm.JEq, asm.JNE, asm.JGT, asm.JGE, asm.JLT, asm.JLE, asm.JSGT, asm.JSGE, asm.JSLT, asm.JSLE, asm.JSet)
	dst, src, n := g.register(), g.register(), int32(g.constant())
	mayGoto := asm.Instruction{OpCode: asm.JCOND.Op(asm.ImmSource)}.WithReference(label)
	return oneOf(g, op.Reg(dst, src, label), op.Reg32(dst, src, label), op.Imm(dst, n, label), op.Imm32(dst, n, label),
		oneOf(g, asm.Ja.Label(label), asm.LongJump(label), mayGoto))
}

func (g generator) function(depth int) *Func {
	const labels = 4
	fn, at := &Func{Name: oneOf(g, "f", "g", "exit"), Prune: true}, source.Location{File: "a.c", Line: 1, Text: "x: goto y; // 1: (b7) r0 = 0"}
	for label := range labels {
		fn.Body = append(fn.Body, Label(fmt.Sprint("l", label), at))
		for range g.IntN(12) {
			ins := Op(g.plain(), at)
			switch m := absentMap(oneOf(g, "hash", "a.b", "id:7")); {
			case g.IntN(6) == 0:
				ins = Op(g.jump(fmt.Sprint("l", g.IntN(labels))), at)
			case g.symbolic && g.IntN(8) == 0:
				ins = oneOf(g, MapPointer(g.register(), m, at), MapValue(g.register(), m, g.Uint32N(999), at), Call("bpf_task_release", at),
					Op(asm.Instruction{OpCode: asm.Call.Op(asm.RegSource), Dst: g.register()}, at))
			case g.symbolic && depth < 2 && g.IntN(12) == 0:
				callee := g.function(depth + 1)
				ins = oneOf(g, CallFunc(callee, at), FuncRef(g.register(), callee, at))
			}
			if ins.Check() == nil {
				fn.Body = append(fn.Body, ins)
			}
		}
	}
	fn.Body = append(fn.Body, Op(asm.Return(), at))
	return fn
}

func bytesOf(t *testing.T, code []Instruction) (all []byte) {
	t.Helper()
	for _, ins := range code {
		encoded, err := ins.Bytes()
		if err != nil {
			t.Fatalf("%s: %v", ins, err)
		}
		all = append(all, encoded...)
	}
	return all
}

func linkedBytes(t *testing.T, main *Func) (*Program, []byte) {
	t.Helper()
	linked, err := Link(main)
	if err != nil {
		t.Fatal(err)
	}
	var code []Instruction
	for _, ins := range linked.Code {
		code = append(code, ins.Instruction)
	}
	return linked, bytesOf(t, code)
}

func parsesTo(t *testing.T, text string, want []byte) {
	t.Helper()
	code, err := Parse(Text{Source: text, File: "text"})
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	lines := strings.Split(source.UnifyLineEndings(text), "\n")
	for _, ins := range code {
		if !ins.IsLabel() && ins.At.Text != lines[ins.At.Line-1] {
			t.Fatalf("%s carries the line %q", ins, ins.At.Text)
		}
	}
	again, got := linkedBytes(t, Split("main", code, source.Location{}))
	if !bytes.Equal(got, want) || !bytes.Equal(bytesOf(t, code), want) {
		t.Fatalf("%s\nparses to other bytes:\n%s", text, again.Listing())
	}
}

func TestEveryListingParsesBackToTheSameBytes(t *testing.T) {
	for seed := range uint64(300) {
		linked, want := linkedBytes(t, generator{rand.New(rand.NewPCG(seed, 0)), true}.function(0))
		parsesTo(t, linked.Listing(), want)
		parsesTo(t, strings.ReplaceAll(linked.Listing(), "\n", " \r\n\r\n\t"), want)
	}
}

func TestLLVMObjdumpParsesBackToTheSameBytes(t *testing.T) {
	testenv.RequireProgram(t, "llvm-mc")
	testenv.RequireProgram(t, "llvm-objdump")
	var assembly strings.Builder
	var want [][]byte
	for seed := range uint64(100) {
		_, code := linkedBytes(t, generator{rand.New(rand.NewPCG(seed, 1)), false}.function(0))
		want = append(want, code)
		fmt.Fprintf(&assembly, ".section s%d,\"ax\"\nf%[1]d:\n.byte %s\n", seed, strings.ReplaceAll(fmt.Sprintf("% #x", code), " ", ","))
	}
	object := filepath.Join(t.TempDir(), "all.o")
	build := exec.Command("llvm-mc", "-triple=bpfel", "-filetype=obj", "-o", object)
	build.Stdin, build.Stderr = strings.NewReader(assembly.String()), os.Stderr
	if err := build.Run(); err != nil {
		t.Fatal(err)
	}
	dump, err := exec.Command("llvm-objdump", "-d", object).Output()
	const heading = "Disassembly of section"
	sections := strings.Split(string(dump), heading)[1:]
	if err != nil || len(sections) != len(want) {
		t.Fatalf("llvm-objdump: %v\n%s", err, dump)
	}
	for i, section := range sections {
		parsesTo(t, heading+section, want[i])
	}
}

func TestDamagedTextGivesAnErrorOrAProgram(t *testing.T) {
	for seed := range uint64(500) {
		g := generator{rand.New(rand.NewPCG(seed, 2)), true}
		linked, _ := linkedBytes(t, g.function(1))
		text := linked.Listing()
		for range 1 + g.IntN(3) {
			from := g.IntN(len(text))
			text = text[:from] + oneOf(g, "", "\n", ":", "-", "99999999999", "\nprocessed 1 insns\n") + text[min(from+g.IntN(30), len(text)-1):]
		}
		if code, err := Parse(Text{Source: text, File: "text"}); err == nil {
			_, _ = Link(Split("main", code, source.Location{}))
		} else if !strings.HasPrefix(err.Error(), "text:") {
			t.Errorf("the error has no place: %v", err)
		}
	}
}

func TestTextThatCouldBeMisreadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"if r1 == 1 goto +2\nr0 = 0x80000000\nr0 = 3\nexit":                                   "jumps over line 2",
		"r0 = 0x80000000\nr0 += 1\ngoto -3":                                                   "jumps over line 1",
		"Disassembly of section .text:\n<f>:\nexit\nDisassembly of section a:\n<main>:\nexit": "--no-leading-addr",
	} {
		if _, err := Parse(Text{Source: text, File: "text"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestInstructionsThatOnlyListingsHave(t *testing.T) {
	for text, want := range map[string]string{
		"r1 = addr_space_cast(r2, 0x0, 0x1)":               "bf21010001000000",
		"0: (bf) r1 = addr_space_cast(r2, 1, 0)":           "bf21010000000100",
		"0: bf 21 01 00 01 00 00 00 r1 = r2":               "bf21010001000000",
		"0: (bf) r0 = &(void __percpu *)(r3)":              "bf30ffff00000000",
		"0: (c2) nospec":                                   "c200000000000000",
		"callx r0":                                         "8d00000000000000",
		"0: 8d 03 00 00 00 00 00 00 callx r3":              "8d03000000000000",
		"0: 8d 03 00 00 00 00 00 00 callx r0 ; by LLVM 14": "8d03000000000000",
		"0: 8d 00 00 00 03 00 00 00 callx r3":              "8d00000003000000",
	} {
		code, err := Parse(Text{Source: text + "\nexit", File: "text"})
		if err != nil {
			t.Fatal(err)
		}
		linked, got := linkedBytes(t, Split("main", code, source.Location{}))
		if fmt.Sprintf("%x", got[:8]) != want {
			t.Errorf("%s: got %x, want %s", text, got[:8], want)
		}
		if _, err := linked.Encode(nil); err == nil || !strings.HasPrefix(err.Error(), "text:1:") {
			t.Errorf("loading %s: %v", text, err)
		}
	}
}

// The newest kernels list a program several times at level 2, with what they know of the stack.
func TestALogThatFollowsAddressesOfTheStack(t *testing.T) {
	log := "func#0 @0\nsubprog#0: analyzing (depth 0)...\n  0: (bf) r2 = r10\tr2: _ -> fp0+0\n  1: (7b) *(u64 *)(r10 -8) = r2\tfp-8: _ -> fp0+0\n" +
		"subprog#0 main:\n  0: (bf) r2 = r10\n  1: (7b) *(u64 *)(r10 -8) = r2 // r2=fp0+0\n  2: (95) exit\n      1   2: 0......... (95) exit\n"
	want := []byte{0xbf, 0xa2, 0, 0, 0, 0, 0, 0, 0x7b, 0x2a, 0xf8, 0xff, 0, 0, 0, 0, 0x95, 0, 0, 0, 0, 0, 0, 0}
	parsesTo(t, log, want)
	parsesTo(t, strings.ReplaceAll(log, "\t", "    "), want)
}
