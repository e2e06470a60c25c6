// Package lockdown lets programs do what lockdown=confidentiality still allows.
package lockdown

import (
	"errors"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// HidesKernelMemory reports whether the helpers that read it have been taken away.
func HidesKernelMemory() bool { return hidden() }

var hidden = sync.OnceValue(func() bool {
	refusal := func(reader asm.BuiltinFunc) error {
		program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: KeepReaders(asm.Instructions{
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -8), asm.Mov.Imm(asm.R2, 8), asm.Mov.Imm(asm.R3, 0), reader.Call(), asm.Return(),
		})})
		if err == nil {
			program.Close()
		}
		return err
	}
	return errors.Is(refusal(asm.FnProbeReadKernel), unix.EINVAL) && refusal(asm.FnProbeReadUser) == nil
})

// KeepReaders stops cilium/ebpf from replacing the helpers that read memory. It takes a locked-down
// kernel for one from before Linux 5.5, and would turn a read of user memory into one that is forbidden.
// It passes over a call with a destination register, of which only the low four bits are encoded.
func KeepReaders(code asm.Instructions) asm.Instructions {
	const unencoded = 16
	for i := range code {
		switch asm.BuiltinFunc(code[i].Constant) {
		case asm.FnProbeReadUser, asm.FnProbeReadUserStr, asm.FnProbeReadKernel, asm.FnProbeReadKernelStr:
			if code[i].IsBuiltinCall() {
				code[i].Dst = unencoded
			}
		}
	}
	return code
}
