package programlib

import (
	"context"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/kernel/loader"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

func declareStats() {
	declareProgramMethod(api.Doc{
		Signature: "stats(during=None)",
		Text: "How often the program ran and for how long: `.runs`, `.ns` in all, and `.missed`, the runs skipped to avoid recursion. " +
			"The kernel counts only while a machine-wide switch is on, which slows every BPF program, so bpfsh says when it turns it on. " +
			"`during` is a function to call or a number of seconds: the switch is on, and the result counts, for just that long. " +
			"Without it the switch stays on until the program is closed, and the result is the kernel's total so far.",
		Example: "stats = prog.stats(lambda: [prog.run() for _ in range(1000)])\nprint(stats.ns / stats.runs)",
		Test:    "guest",
	}, programStats)
}

const statsNotice = "BPF run-time statistics are on for the whole machine, and slow every BPF program, "

func programStats(p *Program, call *api.Call) (starlark.Value, error) {
	var during starlark.Value
	if err := call.Unpack(&during); err != nil {
		return nil, err
	}
	if during != nil {
		return programStatsDuring(p, call, during)
	}
	first, err := p.KeepStatsOn()
	if err != nil {
		return nil, err
	}
	if first {
		call.Warnf(statsNotice+"until program %s is closed; runs while they were off are not counted", render.EscapeName(p.BPF.Name))
	}
	return programStatsSince(p, &ebpf.ProgramStats{})
}

func programStatsDuring(p *Program, call *api.Call, during starlark.Value) (starlark.Value, error) {
	const longest = 1e9 // seconds, within what a Duration holds
	workload, callable := during.(starlark.Callable)
	seconds, isNumber := starlark.AsFloat(during)
	if valid := callable || isNumber && seconds >= 0 && seconds < longest; !valid {
		return nil, fmt.Errorf("during is %s; give a function or a number of seconds", during)
	}
	enabled, err := loader.EnableStats()
	if err != nil {
		return nil, err
	}
	defer enabled.Close()
	call.Warnf(statsNotice + "until this call of stats() returns")
	before, err := p.KernelStats()
	if err != nil {
		return nil, err
	}
	if callable {
		_, err = starlark.Call(call.Thread, workload, nil, nil)
	} else {
		timer, cancel := context.WithTimeout(context.Background(), time.Duration(seconds*float64(time.Second)))
		defer cancel()
		err = call.Wait(call.Thread, timer.Done())
	}
	if err != nil {
		return nil, err
	}
	return programStatsSince(p, before)
}

func programStatsSince(p *Program, before *ebpf.ProgramStats) (starlark.Value, error) {
	now, err := p.KernelStats()
	if err != nil {
		return nil, err
	}
	return structlib.Of(starlark.StringDict{
		"runs":   starlark.MakeUint64(now.RunCount - before.RunCount),
		"ns":     starlark.MakeInt64((now.Runtime - before.Runtime).Nanoseconds()),
		"missed": starlark.MakeUint64(now.RecursionMisses - before.RecursionMisses),
	}), nil
}
