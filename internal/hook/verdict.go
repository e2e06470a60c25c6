package hook

import "github.com/cilium/ebpf/btf"

// FailureArgument is one of Context.Implicit on a kind whose result is an errno.
// It is unavailable if the hooked function has no way to report one.
const FailureArgument = "a way to fail"

func failureArgument(h Hook, result btf.Type) func() Argument {
	var failure Argument
	number, isInt := btf.UnderlyingType(result).(*btf.Int)
	if !isInt || number.Encoding != btf.Signed {
		failure.Unavailable = h.Name + " does not return an errno"
	}
	return func() Argument { return failure }
}
