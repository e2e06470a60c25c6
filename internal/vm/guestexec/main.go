// Guestexec runs any command in a guest. It is for developing bpfsh:
// scripts/in-guest builds and calls it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/bpfsh/bpfsh/internal/vm"
)

func main() {
	vm.Enter()
	config := vm.Config{Command: flag.Args}
	flag.StringVar(&config.Kernel, "kernel", "", "the kernel image")
	flag.StringVar(&config.KernelArgs, "args", "", "more of the kernel's command line")
	flag.StringVar(&config.Init, "init", "", "bpfsh or guestexec built for the kernel's architecture, if that is not this machine's")
	flag.StringVar(&config.Root, "root", "", "the folder to use as the guest's root, in place of /")
	flag.IntVar(&config.CPUs, "cpus", vm.DefaultCPUs, "the number of CPUs")
	flag.IntVar(&config.MemoryMiB, "memory", vm.DefaultMemoryMiB, "the memory in MiB")
	flag.BoolVar(&config.CountInstructions, "icount", false, "under emulation, keep time by counting instructions")
	timeout := flag.Duration("timeout", 0, "the time limit")
	if flag.Parse(); flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: guestexec -kernel VMLINUZ [OPTION...] COMMAND [ARG...]")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if *timeout > 0 {
		config.Deadline = time.Now().Add(*timeout)
	}
	status, err := vm.Run(config)
	if err != nil {
		fmt.Fprintln(os.Stderr, "guestexec:", err)
		if status = 125; errors.Is(err, vm.ErrTimeout) {
			status = 124
		}
	}
	os.Exit(status)
}
