package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/attach"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/cpus"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/ktypes"
)

func newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what this kernel and these privileges allow",
		Long: `Show what this kernel and these privileges allow, and how to get the rest. Each kind of
hook is tried for a moment with a program that does nothing. A kind that could change
what the kernel does is never attached. Then a short script tries each thing
that scripts and tools rely on. The exit status is 3 if no kind works.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return doctor(cmd.Context()) },
	}
}

// A checkup finds out about one thing. Its note says more if the thing works.
type checkup struct {
	name string
	run  func() (note string, err error)
}

func doctor(ctx context.Context) error {
	types := ktypes.New(common.btf)
	attacher := attach.New(types)
	working := 0
	checkups := []checkup{{"kernel", checkKernel}, {"privileges", checkPrivileges}}
	for _, kind := range attacher.Kinds() {
		checkups = append(checkups, checkup{kind.String(), func() (string, error) {
			if err := attacher.Try(ctx, kind); err != nil {
				return "", err
			}
			working++
			return multiNote(attacher, kind), nil
		}})
	}
	checkups = append(checkups,
		checkup{"kernel types", func() (string, error) { return checkTypes(types) }},
		checkup{"kernel symbols", checkSymbols},
		checkup{"cgroups", checkCgroups},
		checkup{"PID namespace", func() (string, error) { return checkNamespace(attacher) }},
	)
	for _, need := range scriptNeeds {
		checkups = append(checkups, checkup{need.name, func() (string, error) { return "", tryScript(ctx, need.code) }})
	}
	previous := ""
	for _, c := range checkups {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		verdict := "yes"
		note, err := c.run()
		if err != nil {
			verdict, note = "NO", err.Error()
		}
		shown := note
		if err != nil && note == previous {
			shown = "likewise"
		}
		previous = note
		if _, err := fmt.Println(strings.TrimSpace(fmt.Sprintf("%-15s %-3s  %s", c.name, verdict, shown))); err != nil {
			return err
		}
	}
	if working == 0 {
		return fault.Unsupportedf("no kind of hook works here")
	}
	return nil
}

func checkKernel() (string, error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	online, err := cpus.Online()
	if err != nil {
		return "", err
	}
	possible, err := cpus.Possible()
	release := unix.ByteSliceToString(name.Release[:])
	return fmt.Sprintf("%s on %s, CPUs %s online of %s", release, runtime.GOARCH, cpus.Format(online), cpus.Format(possible)), err
}

func checkPrivileges() (string, error) {
	switch missing := errno.MissingCapabilities(); {
	case len(missing) > 0:
		return "", fmt.Errorf("uid %d lacks %s; run as root, or in a guest with bpfsh --kernel VMLINUZ", os.Geteuid(), strings.Join(missing, " and "))
	case errno.InUserNamespace():
		return "", fmt.Errorf("these hold only in a user namespace; run as the machine's root, or with bpfsh --kernel VMLINUZ")
	case !errno.Capable(unix.CAP_SYS_ADMIN):
		return "CAP_BPF and CAP_PERFMON; some hooks, and kernel.programs(), need root", nil
	}
	return "CAP_SYS_ADMIN", nil
}

func multiNote(attacher *attach.Attacher, kind hook.Kind) string {
	switch {
	case kind.ProgramType() != ebpf.Kprobe:
		return ""
	case attacher.HasMulti(kind):
		return "patterns attach in one step"
	}
	return "patterns attach and detach one hook at a time"
}

func checkTypes(types *ktypes.Kernel) (string, error) {
	if _, err := types.Spec(); err != nil || common.btf != "" {
		return "from " + common.btf, err
	}
	return fmt.Sprintf("BTF of the kernel and of %d modules", len(types.Modules())), nil
}

func checkSymbols() (string, error) {
	table, err := kallsyms.Load()
	if err != nil {
		return "", err
	}
	return "", table.CheckAddresses()
}

func checkCgroups() (string, error) {
	hierarchy, err := cgroup.FindHierarchy()
	if err == nil && !hierarchy.V2 {
		return "v1 at " + hierarchy.Mount + "; attach(cgroup=) needs v2", nil
	}
	return "v2 at " + hierarchy.Mount, err
}

func checkNamespace(attacher *attach.Attacher) (string, error) {
	namespace, err := attacher.PIDNamespace()
	if namespace.Level > 0 {
		return fmt.Sprintf("nested %d deep; process ids are as ps shows them here", namespace.Level), err
	}
	return "the initial one", err
}
