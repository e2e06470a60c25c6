package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// The kernel's helpers know only the v2 hierarchy. In v1 these follow the task's pointers.

func currentCgroup(t *typer, _ invocation) value {
	if cgroupsAreV1(t) {
		return t.follow(perfCgroup(t), "kn", "id")
	}
	return helperBits(t, asm.FnGetCurrentCgroupId, 0, 64)
}

func cgroupAt(t *typer, in invocation) value {
	level := t.ints.integer(in.args[0], "the level")
	var beyond, done joinBlock
	wanted := t.compute(unsigned64, &numberOp{X: level}) // as unsigned, a negative level is beyond the deepest
	t.jumpIf(is(wanted, asm.JGT, mostCgroupLevels), &beyond)
	if cgroupsAreV1(t) {
		group := perfCgroup(t)
		deepest := t.follow(group, "level").(*scalar)
		above := t.ints.alu(signed64, asm.Sub, deepest, wanted)
		t.jumpIf(is(above, asm.JSLT, 0), &beyond)
		t.jump(&done, t.follow(t.index(t.follow(group, "ancestors"), wanted), "kn", "id"))
	} else {
		t.jump(&done, t.compute(unsigned64, &helperOp{Helper: asm.FnGetCurrentAncestorCgroupId, Args: []computation{wanted}}))
	}
	t.enter(&beyond)
	return t.force(t.fallInto(&done, literal(0)))
}

// mostCgroupLevels is the largest of the ints in which the kernel counts them.
const mostCgroupLevels = 1<<31 - 1

func cgroupsAreV1(t *typer) bool {
	version, err := t.script.CgroupVersion()
	t.check(err)
	if version == 1 {
		t.onlyHere("current.cgroup", "it follows this machine's v1 hierarchy; bpf.get_current_cgroup_id() has the id in v2")
	}
	return version == 1
}

// perfCgroup is the current task's cgroup in the hierarchy of the perf_event controller.
func perfCgroup(t *typer) value {
	typ, err := t.kernel.Lookup("enum cgroup_subsys_id")
	t.check(err)
	if controllers, ok := typ.(*btf.Enum); ok {
		for _, controller := range controllers.Values {
			if controller.Name == "perf_event_cgrp_id" {
				states := t.follow(currentTask(t), "cgroups", "subsys")
				return t.follow(t.index(states, literal(int64(controller.Value))), "cgroup")
			}
		}
	}
	return t.refuseMissing("the kernel's types have no perf_event controller")
}
