package loader

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// translations put the verifier's commonest complaints in plain words. The
// first pattern that matches wins.
var translations = []struct{ pattern, plain string }{
	{`R0 !read_ok`, "R0 is read before it is set; a function must put its result there before it exits"},
	{`(R[1-5]) !read_ok`, "$1 is read before it is set; every call clobbers R1 to R5, so keep values in R6 to R9"},
	{`(R\d+) !read_ok`, "$1 is read before it is set"},
	{`(R\d+) invalid mem access '(scalar|inv)'`, "$1 holds a number, not a pointer that the verifier knows; read kernel memory with probe_read_kernel"},
	{`(R\d+) invalid mem access '\w+_or_null'`, "$1 may be NULL here; compare it with 0 first"},
	{`(R\d+) pointer arithmetic on \w+_or_null`, "$1 may be NULL here; compare it with 0 before doing arithmetic on it"},
	{`invalid access to map value, value_size=(\d+) off=(-?\d+) size=(\d+)`, "an access of $3 bytes at offset $2 is outside the map's value of $1 bytes"},
	{`(R\d+) (unbounded memory access|min value is negative)`, "$1 has no known bounds; compare the index or size with its limits first"},
	{`math between \w+ pointer and register with unbounded`, "the offset added to this pointer has no known bounds; compare it with its limits first"},
	{`invalid (indirect )?read from stack.* off -?\d+\+\d+`, "this reads stack bytes that were never written; store to them first"},
	{`invalid (indirect )?(write to|read from|access to) stack|invalid stack off`, "the access is outside the stack; keep within the 512 bytes below R10"},
	{`misaligned (stack )?access`, "the address is not a multiple of the size of the access"},
	{`invalid bpf_context access off=(-?\d+) size=(\d+)`, "this hook's context allows no such access of $2 bytes at offset $1"},
	{`dereference of modified ctx ptr (R\d+)`, "$1 is the context plus an offset; keep the context as it came and put the offset in the load"},
	{`frame pointer is read only`, "R10 cannot be changed; copy it to another register first"},
	{`(R\d+) type=(\w+) expected=(.*)`, "the call's argument in $1 is of kind $2, and must be one of: $3"},
	{`infinite loop detected`, "this loop never ends"},
	{`recursive call|back-edge from insn`, "this goes back to code that is still running; functions may not recurse, and loops need a bound"},
	{`BPF program is too large|sequence of \d+ jumps is too complex`, "it gave up before it had followed every path; lower the loop bounds, or use the loop helper with a callback"},
	{`combined stack size of (\d+) calls is (\d+)`, "$1 nested functions use $2 bytes of stack, which is too much (512 is safe on every kernel); keep large values in a per-CPU array"},
	{`call stack of (\d+) frames is too deep`, "calls nest $1 deep, which is more than the kernel allows"},
	{`helper call is not allowed in probe`, "this hook may not call that helper; help(bpf.NAME) says which may"},
	{`calling kernel function (\w+) is not allowed`, "$1 is not a kfunc that this kind of program may call"},
	{`cannot pass map_type \d+ into func (\w+)`, "$1 does not work on this kind of map"},
	{`At (program exit|callback return) the register R0 .*should have been in (.*)`, "the result in R0 must be within $2 here"},
	{`cannot call GPL-restricted function|must have a GPL compatible license`, "the object's license must be GPL-compatible for this"},
}

// plainWords explains a verdict, or returns "". lacking says that another
// kernel could accept the program.
func plainWords(verdict string, target Target, linked *assemble.Program) (plain string, lacking bool) {
	if lack := errno.LackIn(verdict); lack != "" {
		return lack, true
	}
	// A kernel from before callbacks does not see that they are functions.
	if strings.Contains(verdict, "func_info doesn't match number of subprogs") && errno.LacksHelper(asm.FnForEachMapElem) {
		if slices.ContainsFunc(linked.Code, func(ins assemble.Placed) bool {
			return ins.Raw.IsBuiltinCall() && ins.Raw.Constant == int64(asm.FnLoop)
		}) {
			return errno.Lack("bpf_loop, for loops that run in the kernel", "5.17"), true
		}
		return errno.Lack("callbacks, as for walking a map", "5.13"), true
	}
	if match := find(`(?:unknown func|cannot use helper|^func) (\w+)#`, verdict); match != nil {
		if helper, _ := assemble.HelperNamed(match[1]); helper.Callers().Excludes(target.Type) {
			return fmt.Sprintf("%s programs may not call %s, which is for %s", TypeName(target.Type), match[1], helper.Callers().Words), false
		}
		return fmt.Sprintf("this kernel does not offer %s to %s programs", match[1], TypeName(target.Type)), true
	}
	if match := find(`Unreleased reference id=\d+ alloc_insn=(\d+)`, verdict); match != nil {
		slot, _ := strconv.Atoi(match[1])
		if taken, ok := linked.At(slot); ok {
			return fmt.Sprintf("what %s gave at %s is still held here; release it on every path", taken.CallName(), taken.At), false
		}
	}
	for _, t := range translations {
		pattern := regexp.MustCompile(t.pattern)
		if match := pattern.FindStringSubmatchIndex(verdict); match != nil {
			return string(pattern.ExpandString(nil, t.plain, verdict, match)), false
		}
	}
	return "", false
}

func find(pattern, text string) []string {
	return regexp.MustCompile(pattern).FindStringSubmatch(text)
}
