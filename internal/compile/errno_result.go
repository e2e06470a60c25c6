package compile

import (
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// largestErrno is the kernel's MAX_ERRNO. A caller may take any other result for a pointer or a count, and crash.
const largestErrno = 4095

// asErrno checks what one path returns on a hook that can make a call fail.
func asErrno(t *typer, result value) value {
	if same(result, none) {
		return literal(0)
	}
	s, ok := t.ints.asScalar(result)
	if !ok || s.boolean || s.pointee != nil || s.literal && (s.operand.Imm > 0 || s.operand.Imm < -largestErrno) {
		t.refuse("a probe on %s returns a negative errno, such as -names.errno.EPERM, to make the call fail, or 0 or None to let it go on",
			t.target.Kind())
	}
	if !s.literal || s.operand.Imm != 0 {
		failure, err := t.target.Argument(hook.FailureArgument)
		t.check(err)
		if failure.Unavailable != "" {
			t.refuseMissing("a probe cannot make this call fail: %s", failure.Unavailable)
		}
	}
	return t.compute(signed64, &numberOp{X: s})
}

// returnErrnoOp ends the run with 0 or a negative errno.
type returnErrnoOp struct{ X *scalar }

func (op *returnErrnoOp) generate(g *generator) {
	errno := g.ALU(asm.Sub, ir.Imm(0), g.number(op.X))
	g.require(errno, asm.JLE, ir.Imm(largestErrno), "the call went on, as the result was neither 0 nor a negative errno")
	g.Return(g.ALU(asm.Sub, ir.Imm(0), g.Clamp(errno, largestErrno)))
}
