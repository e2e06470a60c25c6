package ktypes

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A kernel without BTF has no types to compare a file's with, so these look for
// other evidence against the file. Each returns "" if it finds none, which includes
// the case that the kernel does not let it look.

func evidenceAgainst(path string, file *Spec) string {
	ours, theirs := runningBuildID(), fileBuildID(path)
	switch {
	case ours == "" || theirs == "":
		return cmp.Or(misplacedTaskMember(file), missingTraceEvent(file))
	case ours != theirs:
		return fmt.Sprintf("its build ID is %s, and the kernel's is %s", theirs, ours)
	}
	return ""
}

func runningBuildID() string {
	notes, _ := os.ReadFile("/sys/kernel/notes")
	return objfile.BuildIDIn(notes, binary.NativeEndian)
}

func fileBuildID(path string) string {
	file, err := objfile.Open(path)
	if err != nil {
		return "" // raw BTF
	}
	defer file.Close()
	return file.BuildID()
}

// misplacedTaskMember reads the running task where the file says, and compares
// that with what the kernel's helpers say.
func misplacedTaskMember(file *Spec) string {
	task, err := file.Lookup("struct task_struct")
	if err != nil {
		return ""
	}
	for _, known := range []struct {
		member string
		size   int32 // of what is compared: a name may end after a byte
		toR7   asm.Instructions
	}{
		{"pid", 4, asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.Mov.Reg32(asm.R7, asm.R0)}},
		{"tgid", 4, asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.Mov.Reg(asm.R7, asm.R0)}},
		{"comm", 1, asm.Instructions{
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -16), asm.Mov.Imm(asm.R2, 16),
			asm.FnGetCurrentComm.Call(), asm.LoadMem(asm.R7, asm.RFP, -16, asm.Byte),
		}},
	} {
		member, err := btfbuilder.Member(task, known.member)
		if err != nil {
			continue
		}
		if offset := int32(member.Offset / 8); taskDiffers(known.toR7, offset, known.size) {
			return fmt.Sprintf("it puts %s at byte %d of struct task_struct, where the kernel has something else", known.member, offset)
		}
	}
	return ""
}

// taskDiffers reports whether some bytes of the running task differ from the number that toR7 gives.
func taskDiffers(toR7 asm.Instructions, offset, size int32) bool {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "bpfsh_btf_check", Type: ebpf.RawTracepoint, License: "GPL",
		Instructions: append(toR7,
			asm.StoreImm(asm.RFP, -4, 0, asm.Word),
			asm.FnGetCurrentTask.Call(),
			asm.Mov.Reg(asm.R3, asm.R0), asm.Add.Imm(asm.R3, offset),
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -4),
			asm.Mov.Imm(asm.R2, size),
			asm.FnProbeReadKernel.Call(),
			asm.LoadMem(asm.R0, asm.RFP, -4, asm.Word),
			asm.Xor.Reg(asm.R0, asm.R7),
			asm.Return(),
		),
	})
	if err != nil {
		return false
	}
	defer program.Close()
	differences, err := program.Run(&ebpf.RunOptions{})
	return err == nil && differences != 0
}

// missingTraceEvent goes by the two functions and the struct that the kernel
// generates for each class of trace event. A file that lacks most of the structs is only an excerpt.
func missingTraceEvent(file *Spec) string {
	symbols, err := kallsyms.Load()
	if err != nil {
		return ""
	}
	var missing []string
	present := 0
	for function := range symbols.Functions() {
		class, ok := strings.CutPrefix(function.Name, "trace_event_raw_event_")
		if !ok || function.Module != "" || strings.Contains(class, ".") {
			continue
		}
		if twins, _ := symbols.Named("perf_trace_" + class); twins == nil {
			continue // written by hand
		}
		if records, _ := file.Named("struct trace_event_raw_" + class); records == nil {
			missing = append(missing, class)
		} else {
			present++
		}
	}
	if len(missing) == 0 || len(missing) > present {
		return ""
	}
	return fmt.Sprintf("it lacks %d of the kernel's trace events, such as %s", len(missing), missing[0])
}
