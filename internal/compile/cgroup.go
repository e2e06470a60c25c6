package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
)

// The kernel's helpers know only the v2 hierarchy. In v1 these follow the task's pointers.

func currentCgroup(t *typer) value {
	if t.cgroupsAreV1() {
		return t.follow(t.perfCgroup(), "kn", "id")
	}
	return t.helperBits("get_current_cgroup_id", 0, 64)
}

func cgroupAt(t *typer, args arguments) value {
	level := t.integer(t.unpack("cgroup_at", args, "level")[0], "the level")
	var beyond, done point
	wanted := t.compute(unsigned64, func(g *generator) ir.Operand { return g.number(level) }) // so a negative one is vast
	t.jumpIf(is(wanted, asm.JGT, mostCgroupLevels), &beyond)
	if t.cgroupsAreV1() {
		group := t.perfCgroup()
		deepest := t.follow(group, "level").(*scalar)
		above := t.compute(signed64, func(g *generator) ir.Operand { return g.ALU(asm.Sub, g.number(deepest), wanted.operand) })
		t.jumpIf(is(above, asm.JSLT, 0), &beyond)
		t.jump(&done, t.follow(t.index(t.follow(group, "ancestors"), wanted), "kn", "id"))
	} else {
		t.jump(&done, t.compute(unsigned64, func(g *generator) ir.Operand { return g.Call("get_current_ancestor_cgroup_id", wanted.operand) }))
	}
	t.arrive(&beyond)
	return t.force(t.fallInto(&done, literal(0)))
}

// mostCgroupLevels is the largest of the ints in which the kernel counts them.
const mostCgroupLevels = 1<<31 - 1

func (t *typer) cgroupsAreV1() bool {
	version, err := t.script.CgroupVersion()
	t.check(err)
	return version == 1
}

// perfCgroup is the current task's cgroup in the hierarchy of the perf_event controller.
func (t *typer) perfCgroup() value {
	typ, err := t.kernel.Lookup("enum cgroup_subsys_id")
	t.check(err)
	if controllers, ok := typ.(*btf.Enum); ok {
		for _, controller := range controllers.Values {
			if controller.Name == "perf_event_cgrp_id" {
				states := t.follow(t.currentTask(), "cgroups", "subsys")
				return t.follow(t.index(states, literal(int64(controller.Value))), "cgroup")
			}
		}
	}
	return t.refuseMissing("the kernel's types have no perf_event controller")
}
