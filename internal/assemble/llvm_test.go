package assemble

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/internal/testenv"
)

// knownToLLVM holds what even LLVM 14 assembles. The script suite runs the rest.
func knownToLLVM() []asm.Instruction {
	var code []asm.Instruction
	for _, op := range []asm.ALUOp{asm.Mov, asm.Add, asm.Sub, asm.Mul, asm.Div, asm.And, asm.Or, asm.Xor, asm.LSh, asm.RSh, asm.ArSh} {
		code = append(code, op.Reg(asm.R1, asm.R9), op.Imm(asm.R2, 17), op.Reg32(asm.R3, asm.R8), op.Imm32(asm.R4, 5))
	}
	for _, op := range []asm.JumpOp{asm.JEq, asm.JNE, asm.JGT, asm.JGE, asm.JLT, asm.JLE, asm.JSGT, asm.JSGE, asm.JSLT, asm.JSLE} {
		code = append(code, op.Reg(asm.R1, asm.R2, "end"), op.Imm(asm.R3, 300, "start"), op.Reg32(asm.R4, asm.R5, "end"), op.Imm32(asm.R6, 7, "end"))
	}
	for _, size := range []asm.Size{asm.Byte, asm.Half, asm.Word, asm.DWord} {
		code = append(code, asm.LoadMem(asm.R1, asm.R2, 32767, size), asm.StoreMem(asm.R10, -32768, asm.R3, size))
		if size != asm.Byte {
			code = append(code, asm.HostTo(asm.BE, asm.R1, size), asm.HostTo(asm.LE, asm.R2, size))
		}
	}
	for _, op := range []asm.AtomicOp{asm.AddAtomic, asm.AndAtomic, asm.OrAtomic, asm.XorAtomic} {
		code = append(code, op.Mem(asm.R1, asm.R2, asm.DWord, -8))
	}
	return append(code, asm.Add.Imm(asm.R1, -1<<31), asm.Neg.Imm(asm.R1, 0), asm.Neg.Imm32(asm.R1, 0),
		asm.LoadImm(asm.R7, 0x123456789abcdef0, asm.DWord), asm.FnKtimeGetNs.Call(), asm.Ja.Label("end"))
}

func TestListingAssemblesToTheSameBytesWithLLVM(t *testing.T) {
	testenv.RequireProgram(t, "llvm-mc")
	var nowhere source.Location
	body := []Instruction{Label("start", nowhere)}
	for _, raw := range knownToLLVM() {
		body = append(body, Op(raw, nowhere))
	}
	linked, err := Link(&Func{Name: "f", Body: append(body, Label("end", nowhere), Op(asm.Return(), nowhere))})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for i := range linked.Code {
		ins := &linked.Code[i]
		line := strings.NewReplacer("goto pc", "goto ", "bpf_ktime_get_ns#", "").Replace(ins.String())
		if ins.Raw.OpCode.IsDWordLoad() {
			line += " ll"
		}
		fmt.Fprintln(&text, line)
	}
	llvm := exec.Command("llvm-mc", "-triple=bpfel", "-mcpu=v3", "-show-encoding")
	llvm.Stdin = strings.NewReader(text.String())
	output, err := llvm.CombinedOutput()
	encodings := regexp.MustCompile(`encoding: \[(.*)\]`).FindAllSubmatch(output, -1)
	if err != nil || len(encodings) != len(linked.Code) {
		t.Fatalf("llvm-mc: %v\n%s", err, output)
	}
	code, err := linked.Encode(nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, ins := range code {
		var got bytes.Buffer
		if _, err := ins.Marshal(&got, binary.LittleEndian); err != nil {
			t.Fatal(err)
		}
		want := strings.NewReplacer("0x", "", ",", "").Replace(string(encodings[i][1]))
		if fmt.Sprintf("%x", got.Bytes()) != want {
			t.Errorf("%s: got %x, llvm-mc has %s", &linked.Code[i], got.Bytes(), want)
		}
	}
}
