package benchlib

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/processlib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/bench"
	"github.com/bpfsh/bpfsh/internal/bench/workload"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

var benchModule = api.NewModule(api.Doc{
	Signature: "bench",
	Text:      "Measures what probes add to a workload.",
	Example:   exampleComparison + "print(result)",
})

var workloadClass = api.NewClass[*workloadValue](api.Doc{
	Signature: "workload",
	Text:      "An operation to time, in a pinned process of its own that ends with the script.",
	Example:   "workload = bench.syscall(\"getuid\")\nprint(workload.pid, workload.run(1000))",
})

func declareWorkloads() {
	benchModule.Func(api.Doc{
		Signature: "syscall(name, cpu=None)",
		Text: "A workload that repeats one system call on one thread, and makes that call at no other time. It is timed by its CPU time. " +
			"`name` is one that is harmless to repeat: " + strings.Join(workload.Syscalls(), ", ") + "; the last two move one byte on /dev/zero. " +
			"`cpu` is by default the last that bpfsh may use.",
		Example: `print(bench.syscall("getuid").run(10000), "ns a call")`,
	}, syscallWorkload)
	benchModule.Func(api.Doc{
		Signature: "pingpong(cgroups=None, cpu=None)",
		Text: "A workload of two processes on one CPU that pass a byte back and forth through pipes. One operation is a round trip, " +
			"with two context switches, timed by the CPU time of both. `cgroups` is a pair, one for each process.",
		Example: `print(bench.pingpong().run(100), "ns a round trip")`,
	}, pingPongWorkload)
	benchModule.Func(api.Doc{
		Signature: "command(argv, cgroup=None, cpu=None)",
		Text: "A workload that runs a command to its end, timed by the wall clock from its first instruction. Its output is discarded, " +
			"and a status other than 0 is an error. Its pid changes, so restrict probes by `cgroup`. Give `cpu` a list for a parallel command.",
		Example: `print(bench.command(["true"]).run(3), "ns a run")`,
	}, commandWorkload)

	workloadClass.Attr(api.Doc{Signature: "pid", Text: "The process, which for `pingpong` is the first of the two. None for a command."},
		func(w *workloadValue) (starlark.Value, error) {
			if loop, ok := w.Work.(*workload.Loop); ok {
				return starlark.MakeInt(loop.Pid()), nil
			}
			return starlark.None, nil
		})
	workloadClass.Attr(api.Doc{Signature: "uprobe", Text: "For `bench.syscall`, the uprobe hook that fires just before each call. Otherwise None."},
		func(w *workloadValue) (starlark.Value, error) {
			if w.Syscalls == nil {
				return starlark.None, nil
			}
			return starlark.String(w.Syscalls.Uprobe()), nil
		})
	workloadClass.Method(api.Doc{
		Signature: "run(calls)",
		Text:      "Does the operation exactly `calls` times, delivering events meanwhile, and returns the mean nanoseconds for one.",
	}, func(w *workloadValue, call *api.Call) (starlark.Value, error) {
		var calls int
		if err := call.Unpack(&calls); err != nil {
			return nil, err
		}
		if err := checkBetween("calls", calls, 1, mostBenchCalls); err != nil {
			return nil, err
		}
		took, err := w.Run(call, calls)
		return starlark.Float(float64(took) / float64(calls)), err
	})
	workloadClass.Method(api.Doc{
		Signature: "timestamps(calls)",
		Text: "For `bench.syscall`: makes `calls` calls, and returns `(before, after)` for each, " +
			"read in user space from the clock that `nsecs()` reads in a probe.",
		Example: "for before, after in bench.syscall(\"getuid\").timestamps(3):\n    print(after - before)",
	}, (*workloadValue).timestamps)
	workloadClass.Method(api.Doc{Signature: "close()", Text: "Ends the workload's processes now."},
		func(w *workloadValue, call *api.Call) (starlark.Value, error) {
			if err := call.Unpack(); err != nil {
				return nil, err
			}
			return nil, call.Release(w)
		})
}

const mostBenchCalls = 1 << 40

func checkBetween(name string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("%s is %d, want from %d to %d", name, n, least, most)
	}
	return nil
}

type workloadValue struct {
	api.Object
	*bench.Workload
}

func newWorkloadValue(call *api.Call, load *bench.Workload) *workloadValue {
	w := &workloadValue{Workload: load}
	w.Object = workloadClass.Of(w)
	_ = tracer.KeepWatcher(call.State) // or each run of a command would start one, and report a failure
	call.Own(w)
	return w
}

func (w *workloadValue) String() string { return "<workload: " + render.Escape(w.Operation) + ">" }

func (w *workloadValue) timestamps(call *api.Call) (starlark.Value, error) {
	var calls int
	if err := call.Unpack(&calls); err != nil {
		return nil, err
	}
	if w.Syscalls == nil {
		return nil, errors.New("only a workload made by bench.syscall has timestamps")
	}
	if err := checkBetween("calls", calls, 1, workload.MostStamps); err != nil {
		return nil, err
	}
	stamps, err := w.Timestamps(call, calls)
	pairs := make([]starlark.Value, len(stamps))
	for i, stamp := range stamps {
		pairs[i] = starlark.Tuple{starlark.MakeInt64(stamp.Before), starlark.MakeInt64(stamp.After)}
	}
	return starlark.NewList(pairs), err
}

func workloadPlace(cpus unpack.CPUs, group cgrouplib.Arg) (workload.Place, error) {
	if cpus != nil {
		return workload.Place{CPUs: cpus, Cgroup: group.Cgroup}, nil
	}
	cpu, err := workload.DefaultCPU()
	return workload.Place{CPUs: []int{cpu}, Cgroup: group.Cgroup}, err
}

// oneCPUArg is a CPU id.
type oneCPUArg struct{ cpus unpack.CPUs }

func (a *oneCPUArg) Unpack(value starlark.Value) error {
	cpu, err := starlark.AsInt32(value)
	a.cpus = unpack.CPUs{cpu}
	return err
}

func syscallWorkload(call *api.Call) (starlark.Value, error) {
	var name string
	var cpu oneCPUArg
	if err := call.Unpack(&name, &cpu); err != nil {
		return nil, err
	}
	place, err := workloadPlace(cpu.cpus, cgrouplib.Arg{})
	if err != nil {
		return nil, err
	}
	loop, err := workload.Syscall(name, place)
	if err != nil {
		return nil, err
	}
	return newWorkloadValue(call, &bench.Workload{Work: loop, Syscalls: loop, Operation: name, Clock: bench.CPUClock}), nil
}

func pingPongWorkload(call *api.Call) (starlark.Value, error) {
	var groups cgroupPairArg
	var cpu oneCPUArg
	if err := call.Unpack(&groups, &cpu); err != nil {
		return nil, err
	}
	first, err := workloadPlace(cpu.cpus, groups[0])
	if err != nil {
		return nil, err
	}
	loop, err := workload.PingPong(first, workload.Place{CPUs: first.CPUs, Cgroup: groups[1].Cgroup})
	if err != nil {
		return nil, err
	}
	return newWorkloadValue(call, &bench.Workload{Work: loop, Operation: "pipe round trip", Clock: bench.CPUClock}), nil
}

// cgroupPairArg is a list or tuple of two cgroups.
type cgroupPairArg [2]cgrouplib.Arg

func (a *cgroupPairArg) Unpack(value starlark.Value) error {
	pair, ok := value.(starlark.Indexable)
	if _, sequence := value.(starlark.Sequence); !ok || !sequence {
		return fmt.Errorf("got %s, want a list of two cgroups", value.Type())
	}
	if pair.Len() != len(a) {
		return fmt.Errorf("got a list of %d, want two cgroups, one for each process", pair.Len())
	}
	return errors.Join(a[0].Unpack(pair.Index(0)), a[1].Unpack(pair.Index(1)))
}

func commandWorkload(call *api.Call) (starlark.Value, error) {
	var argv unpack.Command
	var group cgrouplib.Arg
	var cpus unpack.CPUs
	if err := call.Unpack(&argv, &group, &cpus); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", argv[0], errors.Unwrap(err))
	}
	place, err := workloadPlace(cpus, group)
	if err != nil {
		return nil, err
	}
	command := &workload.Command{Argv: argv, Place: place, Failed: func(status process.Status, stderr []byte) error {
		var output processlib.CapturedOutput
		output.Text.Write(stderr)
		return fmt.Errorf("%s %s%s", render.Escape(argv[0]), status, output.LastLines())
	}}
	return newWorkloadValue(call, &bench.Workload{Work: command, Operation: "run of " + argv[0], Clock: bench.WallClock}), nil
}
