package vm

import (
	"debug/elf"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An architecture holds all that differs between kinds of guest.
type architecture struct {
	name         string // as Go spells it
	elfMachine   elf.Machine
	magic        string // marks a boot image
	magicOffset  int
	qemu         string
	qemuPackage  string // Debian's
	machine      string
	emulatedCPU  string
	emulatedArgs string // for the kernel, without KVM
	console      string
	kernelArgs   string
	kvmFlags     []string // the host's CPU must show one of these; none means no such test
}

var architectures = []architecture{
	{
		name: "amd64", elfMachine: elf.EM_X86_64, magic: "HdrS", magicOffset: 0x202,
		qemu: "qemu-system-x86_64", qemuPackage: "qemu-system-x86", machine: "pc",
		// x86-64-v2, which some distributions' programs need; "max" is slower to emulate.
		emulatedCPU: "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt",
		// Emulated CPUs take turns, so timing one against another is slow and fails.
		emulatedArgs: "no_timer_check tsc=reliable lpj=10000000",
		console:      "ttyS0", kernelArgs: "reboot=t",
		kvmFlags: []string{"vmx", "svm"},
	},
	{
		name: "arm64", elfMachine: elf.EM_AARCH64, magic: "ARM\x64", magicOffset: 0x38,
		qemu: "qemu-system-aarch64", qemuPackage: "qemu-system-arm", machine: "virt,gic-version=max",
		emulatedCPU: "cortex-a72",
		console:     "ttyAMA0",
	},
}

// hasKVM reports whether this machine can run the architecture natively.
func (a *architecture) hasKVM() bool {
	if a.name != runtime.GOARCH {
		return false
	}
	if len(a.kvmFlags) > 0 {
		cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
		shown := func(word string) bool { return slices.Contains(a.kvmFlags, word) }
		if !slices.ContainsFunc(strings.Fields(string(cpuinfo)), shown) {
			return false
		}
	}
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer kvm.Close()
	// It may open and yet make no machine: in a sandbox, or while another hypervisor has the CPU.
	const createVM = 0xae01
	machine, err := unix.IoctlRetInt(int(kvm.Fd()), createVM)
	return err == nil && unix.Close(machine) == nil
}
